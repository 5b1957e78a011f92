"""Records which file raised each skip."""

import os
import sys

from .files import HIDDEN, WORKDIR, append


def note_skips(*kinds):
    """Notes the file of the test that is skipped, and the file that raises the skip."""

    def files_on_the_stack():
        frame, files = sys._getframe(2), []
        while frame:
            path = os.path.abspath(frame.f_code.co_filename)
            if frame.f_code.co_filename.startswith("<"):
                pass
            elif path.startswith((WORKDIR, HIDDEN)) and "-packages/" not in path:
                files.append(path)
            elif files and any(runner in path for runner in ("/_pytest/", "/pluggy/", "/unittest/")):
                break
            frame = frame.f_back
        return files

    def watch(kind):
        real = kind.__init__

        def init(self, *args, **more):
            files = files_on_the_stack()
            if files and files[0] != files[-1]:
                append("%d.skips" % os.getpid(), [files[-1], files[0]])
            real(self, *args, **more)

        kind.__init__ = init

    for kind in filter(None, kinds):
        watch(kind)
