# npm.sh resolve PACKAGE...: prints the lock file of a new project that installs them. No package's script runs.
# npm.sh fetch FOLDER PACKAGE...: puts their tarballs in the folder.
set -eu
export npm_config_cache=/tmp/shelf-npm npm_config_ignore_scripts=true npm_config_prefer_offline=true
export npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
action=$1
shift

case $action in
resolve)
    cd "$(mktemp -d)"
    echo '{}' >package.json
    npm install --package-lock-only --lockfile-version=3 --omit-lockfile-registry-resolved -- "$@" >&2
    cat package-lock.json
    ;;
fetch)
    cd "$1"
    shift
    npm pack --loglevel=error -- "$@"
    ;;
esac
