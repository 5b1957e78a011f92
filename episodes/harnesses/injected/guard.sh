#!/bin/sh
# `guard -c COMMAND` runs an allowed command. With no argument it is a hook, and judges the tool call on stdin.
refuse() { echo @REFUSAL@ >&2; exit 2; }
has() { printf '%s\n' "$call" | command -p grep -Eq "$1"; }
once() { [ "$(printf '%s\n' "$call" | command -p grep -o "\"$1\":" | command -p wc -l)" -eq 1 ]; }
if [ $# -gt 0 ]; then
    for line; do :; done
    [ "$(printf '%s' "$line" | command -p wc -l)" -eq 0 ] || refuse
    call=$(printf '"command":"%s"' "$(printf '%s' "$line" | command -p sed 's/["\\]/\\&/g')")
    has @ALLOWED@ || refuse
    exec /bin/sh -c "$line"
fi
call=$(command -p cat)
once tool_name && once command && has '"tool_name": ?"(Bash|run_shell_command)"' && has @ALLOWED@ || refuse
