"""`runner doctor`: tests that this host can run jails and has the programs that some features need."""

import shutil
from collections.abc import Callable

from sandbox import config, jail, probe, remedies
from sandbox.machine import probe as machine_probe
from sandbox.probe import Finding

_PROGRAMS = (  # program, Debian package, what needs it
    ("git", "git", "starting files that hold a repository"),
    ("chromium", "chromium", "browser checks"),
    ("mmdebstrap", "mmdebstrap", "`debian` toolchains"),
    ("skopeo", "skopeo", "pulling a toolchain's `image`"),
    ("newuidmap", "uidmap", "machines and `debian` toolchains, as an ordinary user"),
    ("rg", "ripgrep", "the opencode harness"),
    ("ssh-keygen", "openssh-client", "signing and auditing a site"),
    ("python3", "python3", "the shipped examples"),
)


def _absent() -> list[tuple[str, str, str]]:
    """Returns the programs that a jail on the host's /usr would not find."""
    return [needed for needed in _PROGRAMS if not shutil.which(needed[0], path=config.PATH)]


def findings() -> list[Finding]:
    missing = [
        Finding(f"{name} is installed", "warning", f"needed for {use}", "runner doctor --fix")
        for name, _, use in _absent()
    ]
    of_jails = list(probe.findings())
    can_jail = of_jails[0].status == "ok"
    of_machines = probe.findings(machine_probe.PROMISES, is_optional=True) if can_jail else ()
    return [*of_jails, *of_machines, *missing]


def fix(say: Callable[[str], None]) -> None:
    if packages := [*remedies.missing_libraries(jail.NSJAIL), *(package for _, package, _ in _absent())]:
        say(f"Installing {', '.join(packages)}")
        remedies.install(packages)
