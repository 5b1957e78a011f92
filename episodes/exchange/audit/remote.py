"""Downloads an untrusted site's files, within a size limit and never from outside its folder."""

import http.client
import os
import stat
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from versions.errors import HostError, InputError
from versions.files.objects import CHUNK
from versions.units import show_size

_TIMEOUT_S = 30
_MIN_SPEED = 20_000  # bytes a second, after the first _TIMEOUT_S


class Absent(Exception):
    """The site has no such file of its own."""


class TooLong(Exception):
    """A file goes on past what was asked for."""


class Remote:
    def __init__(self, address: str, most_bytes: int) -> None:
        self.most_bytes, self._read, self._lock = most_bytes, 0, threading.Lock()
        self._url = self._folder = None
        if "://" not in address:
            self._folder = Path(address).resolve()
            if not self._folder.is_dir():
                raise InputError(f"{address} is neither a folder nor an http or https address")
            return
        try:
            parts = urlsplit(address.strip())
            is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_web = False
        if not is_web or parts.username:
            raise InputError(
                "a site's address begins with http:// or https://, and holds no name or password"
            )
        folder = quote(unquote(parts.path).removesuffix("/index.html").rstrip("/"))
        self._url = urlunsplit((parts.scheme, parts.netloc, f"{folder}/", "", ""))
        self._opener = urllib.request.build_opener(_SameSiteRedirects(self._url))

    def refuse_over(self, size: int) -> None:
        if size > self.most_bytes:
            raise InputError(
                f"the site is larger than the limit of {show_size(self.most_bytes)}",
                "give a larger --max-size",
            )

    @property
    def is_a_folder(self) -> bool:
        return self._folder is not None

    def fetch(self, path: str, target: Path, most_bytes: int) -> None:
        """Copies one file, or raises Absent or TooLong."""
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(target, "wb") as copy:
                copy.writelines(self.chunks(path, most_bytes))
        except (Absent, TooLong):
            target.unlink(missing_ok=True)
            raise

    def chunks(self, path: str, most_bytes: int) -> Iterator[bytes]:
        """Yields one file's bytes, or raises Absent or TooLong."""
        started, size = time.monotonic(), 0
        try:
            with self._opened(path) as source:
                while chunk := source.read1(CHUNK):
                    with self._lock:
                        self._read += len(chunk)
                    self.refuse_over(self._read)
                    if (size := size + len(chunk)) > most_bytes:
                        raise TooLong
                    if time.monotonic() - started > _TIMEOUT_S + size / _MIN_SPEED:
                        raise TimeoutError("it answers too slowly")
                    yield chunk
        except (
            urllib.error.URLError,
            http.client.HTTPException,
            ConnectionError,
            TimeoutError,
            UnicodeError,
        ) as error:
            reason = getattr(error, "reason", error)
            raise HostError(
                f"could not read {path} from the site: {reason}", "check the address, or try again"
            ) from None

    @contextmanager
    def _opened(self, path: str) -> Iterator[Any]:
        if self._folder:
            with _file_inside(self._folder, path) as source:
                yield source
            return
        try:
            with self._opener.open(f"{self._url}{quote(path)}", timeout=_TIMEOUT_S) as response:
                yield response
                if response.length:
                    raise http.client.IncompleteRead(b"", response.length)
        except urllib.error.HTTPError as error:
            if error.code in (403, 404, 410):  # a bucket that may not be listed says 403
                raise Absent from None
            raise


def _file_inside(folder: Path, path: str) -> IO[bytes]:
    """Opens a plain file, once the kernel has said where any links lead."""
    try:
        found = os.open(f"{folder}/{path}", os.O_PATH)
    except (OSError, ValueError):
        raise Absent from None
    try:
        is_inside = os.readlink(link := f"/proc/self/fd/{found}").startswith(os.path.join(folder, ""))
        if not (is_inside and stat.S_ISREG(os.fstat(found).st_mode)):
            raise Absent
        return open(link, "rb")
    finally:
        os.close(found)


class _SameSiteRedirects(urllib.request.HTTPRedirectHandler):
    """Follows a redirect only within the site's folder, which may move from http to https."""

    def __init__(self, site: str) -> None:
        self._folders = (site, site.replace("http://", "https://", 1))

    def redirect_request(
        self,
        req: urllib.request.Request,
        fp: IO[bytes],
        code: int,
        msg: str,
        headers: http.client.HTTPMessage,
        newurl: str,
    ) -> urllib.request.Request | None:
        if not newurl.startswith(self._folders) or ".." in unquote(newurl).replace("\\", "/").split("/"):
            raise InputError(
                f"the site redirects out of its folder, to {newurl[:200]}", "if it has moved, audit it there"
            )
        return super().redirect_request(req, fp, code, msg, headers, newurl)
