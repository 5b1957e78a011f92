#!/bin/sh
# Go's -toolexec in a check's jail. It links each program of `go test` with reporter.go, and notes failed builds.
# That is done at the link, because a compiled main package may come from Go's cache.
here=${0%/*} reports=/run/runner-reports tool=$1
if [ -n "$RUNNER_TESTING" ] || ! tr '\0' '\n' < "/proc/$PPID/cmdline" | grep -qx test; then
  exec "$@"
fi

# Prints the path of a main package that includes the reporter.
compile_main() {
  work=${1%/*}
  [ -f "$work/_testmain.go" ] || return
  grep '^packagefile ' "$1" > "$work/reporter.cfg"
  echo 'package main' > "$work/reporter_old.go"
  grep -q '^var fuzzTargets' "$work/_testmain.go" || echo 'var fuzzTargets []int' >> "$work/reporter_old.go"
  "${tool%/*}/compile" -p main -pack -importcfg "$work/reporter.cfg" -o "$work/reporter.a" \
    "$work/_testmain.go" "$work/reporter_old.go" "$here/reporter.go" > /dev/null 2>&1 && echo "$work/reporter.a"
}

# Runs the linker with the reporter's main package in place of its last argument.
link_with_reporter() {
  main= previous= left=$#
  for argument; do
    shift
    [ "$previous" = -importcfg ] && main=$(compile_main "$argument")
    previous=$argument
    [ $((left -= 1)) = 0 ] && argument=$main
    set -- "$@" "$argument"
  done
  [ -n "$main" ] && "$@" 2> /dev/null
}

# If that fails, the program is linked as usual, and its printed results are read.
if [ "${tool##*/}" = link ] && link_with_reporter "$@"; then
  : >> "$reports/go.jsonl"
  exit
fi

"$@" && exit
status=$?
if [ -n "$TOOLEXEC_IMPORTPATH" ] && [ "${tool##*/}" = compile ]; then
  package=${TOOLEXEC_IMPORTPATH%% *}
  printf '{"name": "%s", "status": "failed", "kind": "load", "message": "The package did not build."}\n' \
    "${package%_test}" >> "$reports/go.jsonl"
fi
exit $status
