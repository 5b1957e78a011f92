#!/bin/sh
# copy.sh SLOT OWNER MODE DESTINATION: COPY and ADD. The sources are SLOT/*/*, in order.
# Those in a folder named *.unpack are archives.
set -e
slot=$1 owner=$2 mode=$3 destination=$4
case $owner in
'' | *:*) ;;
*) owner=$owner:$(id -g "$owner" 2> /dev/null || echo "$owner") ;;
esac

make_folder() {
    [ ! -d "$1" ] || return 0
    make_folder "$(dirname "$1")"
    mkdir "$1"
    [ -z "$owner" ] || chown "$owner" "$1"
}

exists() {
    [ -e "$1" ] || [ -L "$1" ]
}

# A folder that exists keeps its owner and mode, and may be a link, as /bin is.
merge() {
    for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
        exists "$entry" || continue
        if [ -d "$entry" ] && [ ! -L "$entry" ] && [ -d "$2/${entry##*/}" ]; then
            (merge "$entry" "$2/${entry##*/}")
        else
            rm -f "$2/${entry##*/}"
            cp -a "$entry" "$2/"
        fi
    done
}

for source in "$slot"/*/* "$slot"/*/.[!.]*; do
    exists "$source" || continue
    [ -z "$owner" ] || chown -hR "$owner" "$source"
    [ -z "$mode" ] || chmod -R "$mode" "$source"
    case ${source%/*} in
    *.unpack)
        make_folder "$destination"
        tar -x -f "$source" -C "$destination"
        continue
        ;;
    esac
    if [ -d "$source" ]; then
        make_folder "$destination"
        merge "$source" "$destination"
    elif [ -d "$destination" ] || [ "$destination" != "${destination%/}" ]; then
        make_folder "$destination"
        cp -af "$source" "$destination/"
    else
        make_folder "$(dirname "$destination")"
        cp -af "$source" "$destination"
    fi
done
