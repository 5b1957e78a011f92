"""Folds a built page and its files into one document, to be shown in a sandboxed frame.

With no address of its own, it can't be opened outside that frame, even from an export on a plain web server.
"""

import base64
import html
import mimetypes
import posixpath
import re
from itertools import islice
from urllib.parse import unquote

from flask import Response, abort

from episodes.records.run import Run
from versions import tree
from versions.objects import Objects
from viewer.guard import PREVIEW_POLICY

MAX_BYTES = 16 << 20
_MAX_DEPTH = 4
_NAME = r"""(?P<name>[^"'()\s<>:#?]{1,300})(?:[?#][^"'()\s<>]{0,300})?"""
_REFERENCES = re.compile(
    rf"""(?P<lead>\b(?:src|href)\s?=\s?["']?|\burl\(\s?["']?|\b(?:from|import)\s?\(?["']){_NAME}"""
)
_NO_WEBRTC = "<script>delete window.RTCPeerConnection; delete window.webkitRTCPeerConnection</script>"  # no policy covers it


def entry(objects: Objects, run: Run) -> bytes | None:
    """Returns the page that a run built, if any."""
    workspace = run.get("workspace_tree")
    named = [check["page"].encode() for check in run.get("checks", ()) if check.get("page")]
    if any(page.startswith(b"/") for page in named):  # an address: its files are no page without their server
        return None
    others = (name for name in islice(tree.read(objects, workspace), 1000) if name.endswith(b".html"))
    for path in (*named, b"dist/index.html", b"index.html", b"public/index.html", *others):
        if (found := tree.find(objects, workspace, path)) and found.is_file and found.size <= MAX_BYTES:
            return path
    return None


def response(objects: Objects, run: Run) -> Response:
    if not (path := entry(objects, run)):
        abort(404, "This run left no page.")
    built = _Folder(objects, run["workspace_tree"], posixpath.dirname(path)).fold(path, 0) or b""
    page = (
        f'<!doctype html><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{PREVIEW_POLICY}">'
        "<title>Built page</title><style>html,body,iframe{margin:0;border:0;width:100%;height:100%;display:block;background:#fff}</style>"
        f'<iframe title="Built page" sandbox="allow-scripts" srcdoc="{html.escape(_NO_WEBRTC + built.decode("utf-8-sig", "replace"))}"></iframe>'
    )
    return Response(page, headers={"Content-Security-Policy": f"{PREVIEW_POLICY}; frame-ancestors 'self'"})


class _Folder:
    def __init__(self, objects: Objects, workspace: str, top: bytes) -> None:
        self._objects, self._workspace, self._top = objects, workspace, top
        self._bytes_left, self._lookups_left = MAX_BYTES, 2000

    def fold(self, path: bytes, depth: int) -> bytes | None:
        self._lookups_left -= 1
        found = tree.find(self._objects, self._workspace, path) if self._lookups_left > 0 else None
        if not found or not found.is_file or found.size > self._bytes_left:
            return None
        self._bytes_left -= found.size
        data = self._objects.get(found.hash)
        if depth >= _MAX_DEPTH or (depth and not path.endswith((b".css", b".js", b".mjs"))):
            return data

        def inline(match: re.Match[str]) -> str:
            name = unquote(match["name"]).encode(errors="replace")
            target = posixpath.normpath(
                posixpath.join(self._top if name[:1] == b"/" else posixpath.dirname(path), name.lstrip(b"/"))
            )
            content = None if name.endswith(b".html") else self.fold(target, depth + 1)
            kind = mimetypes.guess_type(match["name"])[0] or "application/octet-stream"
            return (
                match[0]
                if content is None
                else f"{match['lead']}data:{kind};base64,{base64.b64encode(content).decode()}"
            )

        return _REFERENCES.sub(inline, data.decode(errors="replace")).encode()
