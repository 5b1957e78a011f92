#!/bin/sh
# boot.sh COMMAND...: starts a container's first process, and waits until it has settled.
# An entrypoint usually ends by running the command that keeps the container alive.
# After --image-entrypoint, COMMAND follows the image's ENTRYPOINT. With --image-command, its CMD does.
image=/opt/imported/image
case $1 in
--image-entrypoint) shift && eval "set -- $(cat $image/entrypoint) \"\$@\"" ;;
--image-command) eval "set -- $(cat $image/entrypoint) $(cat $image/cmd)" ;;
esac
case $* in
'' | 'sh -c sleep infinity') exit 0 ;;
esac

log=$(mktemp)
setsid "$@" < /dev/null > "$log" 2>&1 &
first=$!

is_idle() {
    for process in /proc/[0-9]*; do
        case $(tr '\0' ' ' < "$process/cmdline") in
        'sleep infinity ' | 'tail -f /dev/null ') return 0 ;;
        esac
    done 2> /dev/null
    return 1
}

tries=50
while [ $((tries -= 1)) -gt 0 ] && kill -0 "$first" 2> /dev/null && ! is_idle; do
    sleep 0.2
done
sleep 3 # what Terminal-Bench takes to open its terminal
cat "$log"
rm "$log"
kill -0 "$first" 2> /dev/null || wait "$first"
