"""`runner doctor`: tests that this host can run jails and has the programs that some features need."""

import os
import platform
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from sandbox import config, host_setup, jail, probe, remedies
from sandbox.machine import probe as machine_probe
from sandbox.probe import Finding

_PROGRAMS = (  # program, Debian package, what needs it
    ("git", "git", "starting files that hold a repository"),
    ("mmdebstrap", "mmdebstrap", "`debian` toolchains"),
    ("skopeo", "skopeo", "pulling a toolchain's `image`"),
    ("newuidmap", "uidmap", "machines and `debian` toolchains, as an ordinary user"),
    ("rg", "ripgrep", "the opencode harness"),
    ("ssh-keygen", "openssh-client", "signing and auditing a site"),
    ("python3", "python3", "the shipped examples"),
)
_DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def _absent() -> list[tuple[str, str, str]]:
    """Returns what a jail on the host's /usr would not find, or a build needs."""
    absent = [needed for needed in _PROGRAMS if not shutil.which(needed[0], path=config.PATH)]
    if not host_setup.has_chromium():
        absent.append(("chromium", "chromium", "browser checks"))
    if not os.path.exists(_DEBIAN_KEYRING):
        absent.append(("Debian's keyring", "debian-archive-keyring", "`debian` toolchains"))
    return absent


def findings() -> list[Finding]:
    missing = [
        Finding(f"{name} is installed", "warning", f"needed for {use}", "runner doctor --fix")
        for name, _, use in _absent()
    ]
    of_jails = list(probe.findings())
    can_jail = of_jails[0].status == "ok"
    of_machines = probe.findings(machine_probe.PROMISES, is_optional=True) if can_jail else ()
    return [*of_jails, *of_machines, *missing]


def fix(say: Callable[[str], None]) -> Path | None:
    """Installs what is missing. Returns the `runner` program if it has a new AppArmor profile, and must start again."""
    packages = [*remedies.missing_libraries(jail.NSJAIL), *(package for _, package, _ in _absent())]
    has_snap_only = "chromium" in packages and _is_ubuntu()
    if packages := [name for name in packages if not (has_snap_only and name == "chromium")]:
        say(f"Installing {', '.join(packages)}")
        host_setup.install_packages(packages)
    program = _runner_program()
    needs_profile = (
        remedies.is_restricted_by_apparmor() and not host_setup.apparmor_profile(program)[0].exists()
    )
    if needs_profile:
        say(f"Installing an AppArmor profile that lets {program} use user namespaces")
        host_setup.install_apparmor_profile(program)
    if has_snap_only:
        say("Installing Playwright's Chromium, as Ubuntu's is a snap")
        host_setup.install_chromium()
    return program if needs_profile else None


def _runner_program() -> Path:
    started = Path(sys.argv[0])
    return (started if started.name == "runner" else Path(sys.executable).with_name("runner")).resolve()


def _is_ubuntu() -> bool:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return False
    return "ubuntu" in (release["ID"], *release.get("ID_LIKE", "").split())
