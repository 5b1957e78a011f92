# Runs in the virtual machine, as root, once it has booted. Its arguments are pytest's.
export HOME=/root
ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
ssh-keyscan -t ed25519 localhost > /root/.ssh/known_hosts 2> /dev/null
for user in root ada eve; do
  home=$(getent passwd $user | cut -d : -f 6)
  install -d -o $user -m 700 "$home/.ssh"
  install -o $user -m 600 /root/.ssh/id_ed25519.pub "$home/.ssh/authorized_keys"
done
cd /opt/coldbench
/opt/python/bin/python3.12 -u -m pytest -v --tb=short -p no:cacheprovider -p tests.host.guest.growth --basetemp /var/tmp/tests "$@"
echo "pytest exited with $?"
