#!/bin/sh
# variables.sh CHANGE... -- COMMAND...: runs a command with other variables.
# A change is NAME=VALUE, or a bare NAME, which goes back to the image's value or to none.

# Prints the image's NAME=VALUE, if it has one.
of_image() {
    wanted=$1
    set --
    [ ! -f /opt/imported/image/env ] || eval "set -- $(command -p cat /opt/imported/image/env)"
    for pair in "$@" PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root; do
        [ "${pair%%=*}" != "$wanted" ] || { printf %s "$pair"; return; }
    done
}

# Prints the runner's own folders in a search path, each with a colon. They hold the check's guard.
of_runner() {
    case $1 in
    PATH) folders=$PATH ;;
    PYTHONPATH) folders=$PYTHONPATH ;;
    *) return ;;
    esac
    set -f
    IFS=:
    for folder in $folders; do
        case $folder in /run/runner/hooks/*) printf %s: "$folder" ;; esac
    done
}

while [ "$1" != -- ]; do
    _imported_name=${1%%=*} _imported_pair=$1
    shift
    [ "$_imported_pair" != "$_imported_name" ] || _imported_pair=$(of_image "$_imported_name")
    _imported_value=$(of_runner "$_imported_name")${_imported_pair#*=}
    [ -n "${_imported_pair#*=}" ] || _imported_value=${_imported_value%:}
    if [ -n "$_imported_pair$_imported_value" ]; then
        export "$_imported_name=$_imported_value"
    else
        unset "$_imported_name"
    fi
done
shift
exec "$@"
