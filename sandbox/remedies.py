"""Diagnoses why a jail can't start on this host, suggests the fix, and installs missing system packages."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from sandbox.errors import SandboxError

_SYSTEMD_RUN = "systemd-run --user" if os.geteuid() else "systemd-run"
DELEGATE_CGROUP = (
    f"start it alone in a cgroup, with no wrapper: {_SYSTEMD_RUN} --scope -p Delegate=yes runner ..."
)
_LIBRARIES = {"libnl-route-3.so.200": "libnl-route-3-200", "libnl-3.so.200": "libnl-3-200"}
_SWITCHES = (  # setting, the value that blocks, the value that allows
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
)


def user_namespaces_remedy(settings: Path = Path("/proc/sys")) -> str:
    for name, blocks, allows in _SWITCHES:
        setting = settings / name.replace(".", "/")
        if setting.exists() and setting.read_text().strip() == blocks:
            return f"sudo sysctl -w {name}={allows}"
    return "run on a host, or in a privileged container, that allows user and mount namespaces"


def missing_package(log: str) -> str | None:
    """Returns the Debian package for the library that the dynamic loader reported missing, if any."""
    match = re.search(r"error while loading shared libraries: ([^:\s]+)", log)
    return _LIBRARIES.get(match[1], match[1]) if match else None


def missing_libraries(program: str) -> list[str]:
    loader = subprocess.run([program], env={"LD_TRACE_LOADED_OBJECTS": "1"}, capture_output=True, text=True)
    return [
        _LIBRARIES[name] for name in re.findall(r"(\S+) => not found", loader.stdout) if name in _LIBRARIES
    ]


def explain(log: str) -> SandboxError:
    """Returns the error for a jail that never became ready, from what nsjail printed."""
    if package := missing_package(log):
        return SandboxError(f"nsjail needs the system package {package}", "runner doctor --fix")
    lines = [line for line in log.splitlines() if not re.search(r"^\[I\]|no version information", line)]
    cause = re.sub(r"^(\[[^]]*\])+ \S+ ", "", lines[0]) if lines else "it printed nothing"
    fix = (
        user_namespaces_remedy()
        if re.search(r"clone\(|uid_map|gid_map|MS_PRIVATE", "\n".join(lines))
        else "runner doctor"
    )
    return SandboxError(f"nsjail could not start the jail: {cause}", fix)


def install(packages: Sequence[str]) -> None:
    if not shutil.which("apt-get"):
        raise SandboxError(
            "packages can only be installed with apt-get", f"install your system's {', '.join(packages)}"
        )
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120"]
    by_hand = f"sudo apt-get install {' '.join(packages)}"
    if sudo and not shutil.which("sudo"):
        raise SandboxError("installing packages needs root, and there is no sudo", by_hand)
    subprocess.run([*apt, "update"], stdout=2)
    if subprocess.run([*apt, "install", "-y", "--no-install-recommends", *packages], stdout=2).returncode:
        raise SandboxError(f"apt-get could not install {', '.join(packages)}", by_hand)
