"""What `runner doctor --fix` changes on a host: packages, an AppArmor profile, and Chromium on Ubuntu."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from sandbox.errors import SandboxError

# Debian's own, since its wrapper in /usr/bin wants /etc/chromium.d; and the one that `install_chromium` links.
CHROMIUMS = ("/usr/lib/chromium/chromium", "/usr/local/lib/coldbench/chrome")
PROFILES = Path("/etc/apparmor.d")


def install_packages(packages: Sequence[str]) -> None:
    if not shutil.which("apt-get"):
        raise SandboxError(
            "packages can only be installed with apt-get", f"install your system's {', '.join(packages)}"
        )
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120"]
    by_hand = f"sudo apt-get install {' '.join(packages)}"
    _as_root([*apt, "update"], by_hand, may_fail=True)
    _as_root([*apt, "install", "-y", "--no-install-recommends", *packages], by_hand)


def has_chromium() -> bool:
    return any(map(os.path.exists, CHROMIUMS))


def install_chromium() -> None:
    """Installs Playwright's build under /usr, where a jail sees it. Ubuntu's own is a snap, which can't run there."""
    folder = Path(CHROMIUMS[1]).parent
    playwright = ["env", f"PLAYWRIGHT_BROWSERS_PATH={folder}", sys.executable, "-B", "-m", "playwright"]
    _as_root([*playwright, "install", "--with-deps", "--no-shell", "chromium"])
    if not (built := sorted(folder.glob("chromium-*/chrome-linux*/chrome"))):
        raise SandboxError(f"Playwright installed no Chromium in {folder}", None)
    _as_root(["ln", "-sf", str(built[-1]), CHROMIUMS[1]])


def apparmor_profile(program: Path) -> tuple[Path, str]:
    """Returns the file and text of a profile that confines nothing, and lets one program use user namespaces.

    AppArmor goes by a script's own path, so no other program on the same Python gains by it.
    """
    name = "coldbench" + re.sub(r"[^A-Za-z0-9_-]", ".", str(program))[-200:]
    attachment = re.sub(r'[][{}*?^"\\@]', r"\\\g<0>", str(program))
    rules = f"  userns,\n\n  include if exists <local/{name}>\n"
    text = f'abi <abi/4.0>,\ninclude <tunables/global>\n\nprofile {name} "{attachment}" flags=(unconfined) {{\n{rules}}}\n'
    return PROFILES / name, text


def install_apparmor_profile(program: Path) -> None:
    """Writes the profile where AppArmor loads it at every boot, and loads it now."""
    path, text = apparmor_profile(program)
    _as_root(["sh", "-c", 'umask 022 && printf %s "$2" > "$1"', "sh", str(path), text])
    _as_root(["apparmor_parser", "--replace", str(path)])


def _as_root(command: list[str], by_hand: str | None = None, may_fail: bool = False) -> None:
    sudo, by_hand = [] if os.geteuid() == 0 else ["sudo"], by_hand or shlex.join(["sudo", *command])
    if sudo and not shutil.which("sudo"):
        raise SandboxError("this needs root, and there is no sudo", by_hand)
    if subprocess.run([*sudo, *command], stdout=2).returncode and not may_fail:
        raise SandboxError("a command that sets up this host failed", by_hand)
