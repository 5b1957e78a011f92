#!/bin/sh
# Stands first on PATH as `ctest`, `go`, `node` or `python`, to add the hooks where a variable can't, or was overwritten.
name=${0##*/} here=${0%/*} hooks=${0%/*/*} real=
set -f
IFS=:
for folder in $PATH; do
  if [ "$folder" != "$here" ] && [ -f "$folder/$name" ] && [ -x "$folder/$name" ]; then
    real=$folder/$name
    break
  fi
done
unset IFS
if [ -z "$real" ]; then
  echo "sh: $name: not found" >&2
  exit 127
fi
[ -z "$RUNNER_TESTING" ] || exec "$real" "$@"

case $name in
  node)
    case $NODE_OPTIONS in *"$hooks"*) ;; *) export NODE_OPTIONS="--require=$hooks/preload.cjs $NODE_OPTIONS" ;; esac
    ;;
  python*)
    if [ "$1" = -I ]; then # which would leave out the hooks; sitecustomize.py does the rest of its work
      shift
      set -- -s "$@"
      export RUNNER_ISOLATED=1 PYTHONSAFEPATH=1
    fi
    case $PYTHONPATH in *"$hooks"*) ;; *) export PYTHONPATH="$hooks/python${PYTHONPATH:+:$PYTHONPATH}" ;; esac
    ;;
  go)
    ours="-toolexec=$hooks/go-tool.sh -count=1"
    [ "$GOFLAGS" != "$ours" ] || GOFLAGS= # which would hide those of `go env -w`
    case $GOFLAGS in *"$hooks"*) ;; *) GOFLAGS="$ours $("$real" env GOFLAGS 2> /dev/null)" ;; esac
    export GOFLAGS
    ;;
  ctest)
    case " $* " in
      *" --output-junit"* | *" --build-and-test "*) ;;
      *)
        if "$real" --help | grep -q -e --output-junit; then
          export RUNNER_CTEST=1
          set -- "$@" --output-junit "/run/runner-reports/ctest-$$.xml"
        fi
        ;;
    esac
    ;;
esac
exec "$real" "$@"
