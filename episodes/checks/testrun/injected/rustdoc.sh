#!/bin/sh
# Cargo's rustdoc in a check's jail. It has the doc tests log their results in the reports folder.
log=/run/runner-reports/cargo-$$ rustdoc=${CARGO%/*}/rustdoc
[ -x "$rustdoc" ] || rustdoc=rustdoc
case " $* " in *" --test "*) [ -z "$RUNNER_TESTING" ] ;; *) false ;; esac || exec "$rustdoc" "$@"
export RUNNER_TESTING=1
case "$*" in *--logfile*) exec "$rustdoc" "$@" ;; esac

# The log is a pipe, because rustdoc opens it anew for each batch of tests.
exec 4>&1
status=$({ { "$rustdoc" "$@" --test-args --logfile=/dev/fd/3 3>&1 >&4 5>&-; echo $? >&5; } | cat > "$log.libtest"; } 5>&1)
exit "$status"
