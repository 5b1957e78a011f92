"""Opens a pipe or a terminal to a jail's standard input, for interactive use (`runner shell`).

Call these after the jail is ready and before its command starts. A jail never gets the user's own
descriptors.
"""

import fcntl
import os
import re
import struct
from pathlib import Path

from sandbox import config

_UNLOCK_PTY = 0x40045431  # TIOCSPTLCK


def pid_of(pidfd: int) -> int:
    return int(re.findall(r"(?m)^Pid:\s*(-?\d+)", Path(f"/proc/self/fdinfo/{pidfd}").read_text())[0])


def open_pipe(init: int) -> int:
    """Returns the writing end of the jail's standard input."""
    return os.open(f"/proc/{init}/fd/{config.INPUT_FD}", os.O_WRONLY)


def open_terminal(init: int) -> tuple[int, int]:
    """Makes the first pseudo-terminal in the jail's own /dev/pts. Returns its outer and inner ends."""
    root, flags = f"/proc/{init}/root", os.O_RDWR | os.O_NOCTTY
    outer = os.open(f"{root}/dev/pts/ptmx", flags)
    fcntl.ioctl(outer, _UNLOCK_PTY, struct.pack("i", 0))
    inner = os.open(f"{root}{config.TERMINAL}", flags)
    user, group = map(int, re.findall(r"(?m)^[UG]id:\s*(\d+)", Path(f"/proc/{init}/status").read_text()))
    os.fchown(inner, user, group)
    return outer, inner
