#!/bin/sh
# require-root.sh REASON: fails the build unless the image's USER is root.
read -r user < /opt/imported/image/user
case ${user%%:*} in
root | 0) exit 0 ;;
esac
echo "its image has USER $user, so $1"
exit 1
