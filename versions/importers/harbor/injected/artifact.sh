#!/bin/sh
# artifact.sh PATH PATTERN...: leaves an artifact as Harbor would, without what tar's --exclude=PATTERN matches.
# Harbor also opens its folder to every user, for tests that are not root.
path=$1
shift
if [ -d "$path" ]; then
    chmod a+rwx "$path"
    cd "$path" || exit
    for pattern; do
        find . ! -path . \( -path "$pattern" -o -path "*/$pattern" \) -prune -exec rm -rf {} +
    done
elif [ -e "$path" ]; then
    chmod a+rwx "${path%/*}/"
fi
exit 0 # the tests decide, whatever the agent left
