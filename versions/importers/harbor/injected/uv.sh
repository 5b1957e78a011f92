#!/bin/sh
# Stands in for uv's installer, and takes the same programs from uv's wheel on PyPI or the shelf.
#   uv.sh fetch RELEASE    keeps them beside this script, off everyone's PATH
#   uv.sh install RELEASE  does what `curl https://astral.sh/uv/RELEASE/install.sh | sh` does
set -e
kept=${0%/*}/uv-$2
requirement=uv==$2
[ "$2" != latest ] || requirement=uv

pip() {
    for wheel in /usr/share/python-wheels/pip-*.whl; do
        [ ! -f "$wheel" ] || { /usr/bin/python3 "$wheel/pip" "$@"; return; }
    done
    python3 -m pip "$@"
}

if [ ! -d "$kept" ]; then
    # uv would download a Python where there is none.
    pip --version > /dev/null 2>&1 || { apt-get update && apt-get install -y --no-install-recommends python3 python3-pip-whl; }
    [ -w "${0%/*}" ] || kept=$(mktemp -d)/uv
    pip install --quiet --no-cache-dir --no-compile --disable-pip-version-check --target "$kept" "$requirement"
fi
[ "$1" = install ] || exit 0

folder=${UV_INSTALL_DIR:-${UV_UNMANAGED_INSTALL:-$HOME/.local/bin}}
mkdir -p "$folder"
cp -f "$kept"/bin/uv* "$folder/"
[ -z "$UV_UNMANAGED_INSTALL" ] || exit 0
printf 'case ":$PATH:" in *:"%s":*) ;; *) export PATH="%s:$PATH" ;; esac\n' "$folder" "$folder" > "$folder/env"
for profile in "$HOME/.profile" "$HOME/.bashrc"; do
    printf '\n. "%s/env"\n' "$folder" >> "$profile"
done
