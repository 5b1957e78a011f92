"""Builds a Debian root file system with mmdebstrap, as a tarball."""

import os
import re
import shutil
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
                ["mmdebstrap", *options],
                stdin=subprocess.DEVNULL,
                stdout=tar,
                stderr=subprocess.PIPE,
                env=env,
            ) as process,
        ):
            for line in process.stderr or ():
                log.write(2, 0, line)
        if process.returncode:
            wrong = re.search(
                "Unable to locate package|no installation candidate|does not have a Release file", log.text
            )
            end = "\n".join(line[:200] for line in log.text.strip().splitlines()[-_LINES_SHOWN:])
            raise (InputError if wrong else HostError)(f"mmdebstrap failed for {label}:\n{end}")
        yield folder / "root.tar"
