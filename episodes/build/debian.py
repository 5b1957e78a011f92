"""Builds a Debian root file system with mmdebstrap, as a tarball."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from episodes.build import jailed
from episodes.build.builder import Builder
from versions.errors import HostError, InputError
from versions.files.unpack import FROZEN_AT

# Removed only afterwards, and their folders stay: a package's scripts may need both, as Java's do.
_REMOVE_MANUALS = (
    'cd "$1/usr/share" && for f in doc man info locale; do [ ! -d $f ] || find $f ! -type d -delete; done'
)
_LINES_SHOWN = 25


@contextmanager
def bootstrap(
    builder: Builder, label: str, packages: list[str], suite: str, with_apt: bool
) -> Iterator[Path]:
    if not shutil.which("mmdebstrap"):
        raise HostError("a `debian` toolchain needs mmdebstrap", "runner doctor --fix")
    builder.say(f"Building Debian {suite} for {label}")
    with builder.folder() as folder:
        options = [
            f"--variant={'apt' if with_apt else 'essential'}",
            f"--customize-hook={_REMOVE_MANUALS}",
        ]
        if packages:
            options.append(f"--include={','.join(packages)}")
        options += ["--verbose", suite, "-"]
        # It runs on the system's own Perl and Python, which settings for the user's would break.
        env = {name: value for name, value in os.environ.items() if not name.startswith(("PERL", "PYTHON"))}
        env["SOURCE_DATE_EPOCH"] = str(FROZEN_AT)
        log = jailed.Log(builder.say)
        with (
            open(folder / "root.tar", "wb") as tar,
            subprocess.Popen(
                [*_wrapper(folder), "mmdebstrap", *options],
                stdin=subprocess.DEVNULL,
                stdout=tar,
                stderr=subprocess.PIPE,
                env=env,
                start_new_session=True,
            ) as process,
        ):
            try:
                for line in process.stderr or ():
                    log.write(2, 0, line)
            except BaseException:
                _end(process)
                raise
        if process.returncode:
            wrong = re.search(
                "Unable to locate package|no installation candidate|does not have a Release file", log.text
            )
            end = "\n".join(line[:200] for line in log.text.strip().splitlines()[-_LINES_SHOWN:])
            raise (InputError if wrong else HostError)(f"mmdebstrap failed for {label}:\n{end}")
        yield folder / "root.tar"


def _wrapper(folder: Path) -> list[str]:
    """Returns a command under which mmdebstrap ends with the runner, and leaves no mount on the host.

    For an ordinary user it makes namespaces by itself, and must be let remove its files, which other users own.
    """
    if os.geteuid():
        return ["setpriv", "--pdeathsig", "INT"]
    (temporary := folder / "tmp").mkdir()
    temporary.chmod(0o1777)
    namespaces = ["unshare", "--mount", "--pid", "--mount-proc", "--kill-child"]
    # apt's own user can't enter the store, so the folder is shown elsewhere.
    script = 'mount --bind "$0" /var/tmp && TMPDIR=/var/tmp "$@"; exit $?'
    return ["setpriv", "--pdeathsig", "KILL", *namespaces, "sh", "-c", script, str(temporary)]


def _end(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGINT if os.geteuid() else signal.SIGKILL)
    process.communicate()  # it ends when the last of them has closed the pipe
