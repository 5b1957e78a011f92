#!/bin/sh
# step.sh USER FOLDER COMMAND...: runs a command as a container would.
# An empty USER is the image's. A relative FOLDER starts at the image's WORKDIR, but . is the current one.
set -e
user=$1 folder=$2
shift 2
[ -n "$user" ] || read -r user < /opt/imported/image/user
case $folder in
/* | .) ;;
*) read -r workdir < /opt/imported/image/workdir && folder=${workdir%/}/$folder ;;
esac
case $user in
0 | 0:0 | root:root) user=root ;;
esac

if [ ! -d "$folder" ]; then
    mkdir -p "$folder"
    case $user in
    *:*) chown "$user" "$folder" ;;
    *) chown "$user:$(id -g "$user" 2> /dev/null || echo 0)" "$folder" ;;
    esac
fi
cd "$folder"
[ "$user" != root ] || exec "$@"

HOME=$(awk -F: -v user="${user%%:*}" '$1 == user || $3 == user { print $6; exit }' /etc/passwd)
export HOME="${HOME:-/}"
unset USER
if chroot --version > /dev/null 2>&1; then
    id "${user%%:*}" > /dev/null 2>&1 || [ "$user" != "${user%%:*}" ] || user=$user:0
    exec chroot --userspec="$user" --skip-chdir / "$@"
fi
exec su -p -s /bin/sh -c 'exec "$@"' -- "${user%%:*}" sh "$@" # BusyBox
