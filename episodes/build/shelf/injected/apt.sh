# apt.sh FOLDER CERTIFICATES update | download PACKAGE... | describe
# Uses the toolchain's apt, sources and list of installed packages, and changes nothing of the system.
set -eu
folder=$1 certificates=$2 action=$3
shift 3
state=/tmp/shelf-apt
mkdir -p "$state/lists/partial" "$state/cache" "$state/log" "$folder/partial"

# Read after the toolchain's own settings, whose hooks would write to the system or delete what was fetched.
cat >"$state/apt.conf" <<END
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Dir::State::lists "$state/lists";
Dir::Cache "$state/cache";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Cache::srcpkgcache "srcpkgcache.bin";
Dir::Cache::archives "$folder";
Dir::Log "$state/log";
Debug::NoLocking "true";
APT::Sandbox::User "$(id -un)";
APT::Install-Recommends "true";
APT::Update::Error-Mode "any";
Acquire::Languages "none";
Acquire::GzipIndexes "false";
Acquire::Retries "3";
Acquire::https::CaInfo "$certificates";
END

case $action in
update)
    apt-get -c "$state/apt.conf" -q update >&2
    ;;
download)
    set -- -c "$state/apt.conf" -q --yes --allow-downgrades --reinstall install "$@"
    apt-get --download-only "$@" >&2
    # apt leaves what a `file:` source holds where it is.
    apt-get --print-uris "$@" | sed -n "s|^'file:\([^']*\)' \([^ ]*\) .*|\1 \2|p" | while read -r path name; do
        /usr/lib/apt/apt-helper -c "$state/apt.conf" download-file "copy:$path" "$folder/$name" >&2
    done
    ;;
describe)
    for file in "$folder"/*.deb; do
        if [ -f "$file" ]; then
            echo "${file##*/}"
            dpkg-deb --field "$file"
            printf '\0'
        fi
    done
    ;;
esac
