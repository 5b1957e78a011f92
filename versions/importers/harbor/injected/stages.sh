#!/bin/sh
# Builds the stages of a Dockerfile one after another on one machine, so that none sees another's files.
#   stages.sh save               remembers the machine as it is
#   stages.sh keep SLOT PATTERN  sets aside what a later COPY --from takes
#   stages.sh restore            puts the machine back as it was saved
set -e
here=${0%/*}
export LC_ALL=C
cd /

# Prints a record for every path: what tells that it changed, a tab, and the path.
survey() {
    find . -xdev \( -path "./${here#/}" -o -path ./opt/imported -o -path ./proc -o -path ./sys -o -path ./dev \
        -o -path ./run/runner -o -path ./etc/hosts -o -path ./etc/resolv.conf -o -path ./etc/hostname \) -prune \
        -o -type d -printf 'd %m %U %G\t%p\0' -o -printf '%y %m %U %G %s %T@ %C@\t%p\0' | sort -z
}

case $1 in
save)
    survey > "$here/saved.list"
    cut -z -f 2- "$here/saved.list" | tar -c -f "$here/saved.tar" --null --no-recursion -T -
    ;;
keep)
    mkdir -p "$2"
    IFS=
    for path in $3; do
        case $3 in
        *[*?[]*) [ -e "$path" ] || continue ;;
        esac
        cp -aH "$path" "$2/"
    done
    ;;
restore)
    survey > "$here/now.list"
    cut -z -f 2- "$here/saved.list" | sort -z > "$here/saved.paths"
    cut -z -f 2- "$here/now.list" | sort -z | comm -z -13 "$here/saved.paths" - > "$here/added.paths"
    comm -z -23 "$here/saved.list" "$here/now.list" | cut -z -f 2- > "$here/changed.paths"
    # The old programs come back first, as the new ones may need what is about to be removed.
    if [ -s "$here/changed.paths" ]; then
        tar -x -p --numeric-owner -f "$here/saved.tar" --null --no-recursion -T "$here/changed.paths"
    fi
    xargs -0 rm -rf < "$here/added.paths"
    ;;
esac
