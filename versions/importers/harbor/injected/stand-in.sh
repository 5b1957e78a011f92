#!/bin/sh
# stand-in.sh LIKENESS...: makes Debian behave as the image that it stands in for.
set -e

# As in every Docker image, installing a service doesn't start it.
printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d

# Even the images with no manuals have their folders, which some packages need.
for section in 1 2 3 4 5 6 7 8; do
    mkdir -p "/usr/share/man/man$section"
done

for likeness; do
    case $likeness in
    python)
        # The image's Python lies in /usr/local, with its own pip, and sees none of apt's modules.
        # pip allows --user only if the system's packages are included, so a .pth file leaves them out.
        /usr/bin/python3 -m venv --system-site-packages /usr/local
        rm -f /usr/local/bin/[Aa]ctivate* /usr/local/.gitignore
        version=$(/usr/bin/python3 -c 'import sys; print(*sys.version_info[:2], sep=".")')
        echo 'import site; site.PREFIXES.clear()' > "/usr/local/lib/python$version/site-packages/stand-in.pth"
        ;;
    ubuntu)
        # Ubuntu's login shells keep the PATH that they are given.
        sed -i 's/^\( *\)PATH=.*/\1:/' /etc/profile
        ;;
    user)
        useradd --create-home --uid 1000 --shell /bin/bash ubuntu
        ;;
    node)
        useradd --create-home --uid 1000 --shell /bin/bash node
        ;;
    esac
done
