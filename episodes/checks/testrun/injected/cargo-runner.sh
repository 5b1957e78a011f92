#!/bin/sh
# Cargo's runner in a check's jail. It has each program of `cargo test` log its results in the reports folder.
log=/run/runner-reports/cargo-$$ program=$1
if [ -n "$RUNNER_TESTING" ] || ! tr '\0' '\n' < "/proc/$PPID/cmdline" | grep -qxE 't|test'; then
  exec "$@"
fi
shift
export RUNNER_TESTING=1

# A program with a harness of its own may refuse the options, or run its tests when asked to list them.
if ! grep -q RUST_TEST_NOCAPTURE "$program" || ! "$program" --list --logfile "$log.plan" "$@" > /dev/null 2>&1; then
  rm -f "$log.plan"
  : > /run/runner-reports/cargo.unhooked
  exec "$program" "$@"
fi
head -n 1 "$program.d" > "$log.sources" 2> /dev/null
[ -n "$RUNNER_BY_NAME" ] || exec "$program" --logfile "$log.libtest" "$@"
# Cargo stops at a program that fails, but other tests mustn't keep the named ones from running.
"$program" --logfile "$log.libtest" "$@"
exit 0
