"""Finds and copies the files that a Dockerfile's COPY and ADD name, honouring .dockerignore."""

import lzma
import posixpath
import re
import shutil
import stat
import tarfile
import zlib
from pathlib import Path

from versions.errors import InputError
from versions.importers import source

MAX_ARCHIVE_BYTES = 4 << 30
_USUAL_MODES = (0o644, 0o664, 0o755, 0o775)  # all that a git checkout has
_WILDCARD = re.compile(r"\*\*/?|\[\^?(?:\\.|[^\]\\])+\]|\\?.", re.DOTALL)


class Context:
    def __init__(self, folder: Path, dockerfile: Path | None = None) -> None:
        self.folder = folder
        own = Path(f"{dockerfile}.dockerignore")
        ignore = own if dockerfile and own.is_file() else folder / ".dockerignore"
        lines = map(str.strip, source.read(ignore).splitlines() if ignore.is_file() else ())
        self._rules = [
            (line.startswith("!"), _compiled(posixpath.normpath(line.lstrip("! ")).lstrip("/")))
            for line in lines
            if line and not line.startswith("#")
        ]

    def matching(self, pattern: str) -> list[Path]:
        name = posixpath.normpath(pattern.lstrip("/"))
        path = source.within(self.folder, name)
        found = [p for p in ([path] if path.exists() else self._glob(name)) if p.exists()]
        kept = [source.within(self.folder, str(p.relative_to(self.folder))) for p in found if self._keeps(p)]
        if not kept and not set(name) & set("*?["):
            why = ".dockerignore leaves out" if found else "is missing"
            raise InputError(f"the Dockerfile copies {pattern}, which {why}")
        return kept

    def copy(self, path: Path, target: Path) -> dict[Path, int]:
        """Copies a file or a folder, and returns the modes that freezing would lose."""

        def ignored(folder: str, names: list[str]) -> list[str]:
            return [name for name in names if not self._keeps(Path(folder, name))]

        target.parent.mkdir(parents=True)
        if path.is_dir():
            shutil.copytree(path, target, symlinks=True, ignore=ignored)
        else:
            shutil.copy(path, target)
        modes = {
            p: stat.S_IMODE(p.stat().st_mode) for p in (target, *target.rglob("*")) if not p.is_symlink()
        }
        odd = {p: mode for p, mode in modes.items() if mode not in _USUAL_MODES}
        for copied, mode in odd.items():
            copied.chmod(0o755 if mode & 0o100 else 0o644)
        return odd

    def _glob(self, pattern: str) -> list[Path]:
        """Returns the paths that match a COPY pattern. Unlike in .dockerignore, ** means the same as *."""
        found = [self.folder]
        for part in pattern.split("/"):
            name = _compiled(re.sub(r"\*+", "*", part))
            found = [
                p for one in found if one.is_dir() for p in sorted(one.iterdir()) if name.fullmatch(p.name)
            ]
        return found

    def _keeps(self, path: Path) -> bool:
        """Says whether .dockerignore keeps a path. The last rule that matches it or a parent decides."""
        parts, is_kept = list(path.relative_to(self.folder).parts), True
        for is_exception, rule in self._rules:
            if any(rule.fullmatch("/".join(parts[:length])) for length in range(1, len(parts) + 1)):
                is_kept = is_exception
        if is_kept or path.is_symlink() or not path.is_dir():
            return is_kept
        return any(rule[0] for rule in self._rules) and any(map(self._keeps, path.iterdir()))


def is_archive(path: Path) -> bool:
    try:
        return path.is_file() and tarfile.is_tarfile(path)
    except (EOFError, zlib.error):
        return False


def decompress(archive: Path, target: Path) -> None:
    """Writes the archive as a plain tar, which the image can unpack without xz or bzip2."""
    target.parent.mkdir(parents=True)
    try:
        with tarfile.open(archive) as opened, target.open("wb") as plain:
            opened.fileobj.seek(0)
            while data := opened.fileobj.read(1 << 20):
                if plain.tell() > MAX_ARCHIVE_BYTES:
                    raise InputError(f"{archive} unpacks to more than {MAX_ARCHIVE_BYTES >> 30} GiB")
                plain.write(data)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{archive} can't be unpacked: {error}") from None


def _compiled(pattern: str) -> re.Pattern[str]:
    """Reads Docker's wildcards, in which a set is negated by ^ and not by !."""

    def translated(match: re.Match[str]) -> str:
        if (token := match[0]).startswith("**"):
            is_suffix = token == "**" and match.start() == 0
            return ".*" if is_suffix or match.end() == len(pattern) else "(?:.*/)?"
        if token.startswith("[") and len(token) > 1:
            return "[" + re.sub(r"\\(.)|(\[)", lambda one: re.escape(one[1] or one[2]), token[1:])
        return {"*": "[^/]*", "?": "[^/]"}.get(token, re.escape(token[-1]))

    try:
        return re.compile(_WILDCARD.sub(translated, pattern), re.DOTALL)
    except re.error:
        raise InputError(f"the pattern {pattern[:80]!r} can't be read") from None
