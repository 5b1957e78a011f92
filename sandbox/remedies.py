"""Diagnoses why a jail can't start on this host, suggests the fix, and installs missing system packages."""

import re
import subprocess
from pathlib import Path

from sandbox.errors import SandboxError

GET_A_CGROUP = "run on a host with systemd and dbus-user-session, or in a container whose cgroup is writable"
_APPARMOR_SETTING = "kernel/apparmor_restrict_unprivileged_userns"
_LIBRARIES = {"libnl-route-3.so.200": "libnl-route-3-200", "libnl-3.so.200": "libnl-3-200"}
_SWITCHES = (  # setting, the value that blocks, the value that allows
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
)


def is_restricted_by_apparmor(settings: Path = Path("/proc/sys")) -> bool:
    """Says whether only programs with an AppArmor profile may use user namespaces, as on Ubuntu 24.04."""
    setting = settings / _APPARMOR_SETTING
    return setting.exists() and setting.read_text().strip() == "1"


def user_namespaces_remedy(settings: Path = Path("/proc/sys")) -> str:
    if is_restricted_by_apparmor(settings):
        return "runner doctor --fix"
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
