"""`make test-host`: boots Debian 13 with systemd in a virtual machine, and runs `guest/` and the machine tests in it.

It needs root, and uses software emulation. Its arguments replace pytest's. The kernel's log is kept beside the image.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from sandbox import host_setup
from tests.driver import PROJECT, write
from tests.machines import SharingRunner

FOLDER = Path(os.environ.get("HOST_TEST_FOLDER") or PROJECT / ".tools/host")
PACKAGES = (
    "linux-image-cloud-amd64,systemd-sysv,udev,dbus-user-session,libpam-systemd,login,polkitd,apparmor,"
    "openssh-server,openssh-client,python3,git,uidmap,libnl-route-3-200,curl,procps"
)
TESTS = ["tests/host/guest/host.py", "tests/episodes/attempt/test_machines.py"]
UNIT = """[Unit]
After=ssh.service systemd-logind.service systemd-user-sessions.service
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
ExecStart=/bin/sh /opt/coldbench/tests/host/guest/start.sh {}
StandardOutput=file:/dev/ttyS1
StandardError=inherit
"""
KERNEL_TROUBLE = re.compile(
    r"BUG|WARNING:|Oops|panic|blocked for more than|CONSTRAINT_NONE|unregister_netdevice"
)


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def copy(source, target, *left_out):
    target.mkdir(parents=True, exist_ok=True)
    run("rsync", "-a", "--delete", *(f"--exclude={name}" for name in left_out), f"{source}/", target)


def build_image(arguments):
    root = FOLDER / "root"
    if not root.exists():
        shutil.rmtree(draft := FOLDER / "draft", ignore_errors=True)
        run("unshare", "--mount", "mmdebstrap", "--variant=minbase", f"--include={PACKAGES}", "trixie", draft)
        run("chroot", draft, "useradd", "--create-home", "--shell", "/bin/bash", "ada")
        run("chroot", draft, "useradd", "--create-home", "--shell", "/bin/bash", "eve")
        draft.rename(root)
    (machines := root / "opt/machines").mkdir(exist_ok=True)  # the guest has no network to build a root with
    (runner := SharingRunner(machines))("freeze", runner.bench(name="bench"))
    copy(sys.base_prefix, root / "opt/python", "/lib/*/site-packages", "/lib/*/test", "*.a", "*.opt-?.pyc")
    packages = root / "opt/python/lib/python3.12/site-packages"
    copy(
        sysconfig.get_path("purelib"),
        packages,
        "/ray",
        "/mypy*",
        "/playwright/driver",
        "/*.pth",
        "/scipy/*/tests",
    )
    copy(PROJECT, root / "opt/coldbench", "/.*")
    run(sys.executable, "-m", "compileall", "-q", "-x", "examples|golden", root / "opt/coldbench")
    files = {
        "etc/systemd/system/tests.service": UNIT.format(shlex.join(arguments)),
        "etc/ld.so.conf.d/python.conf": "/opt/python/lib\n",
        "etc/fstab": "/dev/vda / ext4 defaults 0 0\n",
        "etc/hosts": "127.0.0.1 localhost\n",
        "etc/systemd/logind.conf.d/strict.conf": "[Login]\nKillUserProcesses=yes\nKillExcludeUsers=\nUserStopDelaySec=0\n",
        "usr/local/bin/runner": "#!/opt/python/bin/python3.12\nfrom runner.cli import main\n\nmain()\n",
    }
    write(root, files)
    write(packages, {"coldbench.pth": "/opt/coldbench\n"})
    run("chroot", root, "sh", "-c", "ldconfig && systemctl -q add-wants multi-user.target tests.service")
    (image := FOLDER / "disk.img").unlink(missing_ok=True)
    run("mke2fs", "-q", "-t", "ext4", "-d", root, image, "8G")
    return image, next(root.glob("boot/vmlinuz-*")), next(root.glob("boot/initrd.img-*"))


def main():
    if os.geteuid():
        sys.exit("error: building the virtual machine needs root")
    needed = {"qemu-system-x86_64": "qemu-system-x86", "rsync": "rsync", "mke2fs": "e2fsprogs"}
    if missing := [package for program, package in needed.items() if not shutil.which(program)]:
        host_setup.install_packages(missing)
    FOLDER.mkdir(parents=True, exist_ok=True)
    image, kernel, initrd = build_image(sys.argv[1:] or TESTS)
    console = FOLDER / "console.log"
    machine = f"""qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 4G -nic none -display none -no-reboot
        -drive file={image},format=raw,if=virtio,cache=unsafe -kernel {kernel} -initrd {initrd}
        -serial file:{console} -serial stdio -append""".split()
    options = "root=/dev/vda rw console=ttyS0 loglevel=7 panic=-1 mitigations=off"
    with subprocess.Popen([*machine, options], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as qemu:
        last = b""
        for last in qemu.stdout:
            print(last.decode(errors="replace").rstrip(), flush=True)
    image.unlink()
    trouble = [
        line for line in console.read_text(errors="replace").splitlines() if KERNEL_TROUBLE.search(line)
    ]
    trouble = [line for line in trouble if "panic=-1" not in line]
    print(*trouble, f"The kernel's log has {len(trouble)} lines of trouble: {console}", sep="\n")
    sys.exit(bool(trouble) or last.strip() != b"pytest exited with 0")


main()
