"""Embeds stored images in a page as `data:` URLs.

In an `<img>`, an SVG runs no script. With no URL of its own, it can't be opened with the viewer's origin.
"""

import base64
import re

from viewer.page_context import pages, site

MAX_BYTES = 8 << 20
MAX_LISTED_BYTES = 512 << 10  # on a page of many files
_MIME_SUBTYPES = {
    ".png": "png",
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
    ".gif": "gif",
    ".webp": "webp",
    ".avif": "avif",
    ".bmp": "bmp",
    ".ico": "x-icon",
    ".svg": "svg+xml",
}
# A file that is only named like an image, such as a Git LFS pointer, is shown as text.
_MAGIC_BYTES = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP|....ftypavi|BM|\0\0\x01\0|.*<svg\b", re.DOTALL
)


@pages.app_template_global()
def picture(name: str, blob: str | None, alone: bool = False) -> dict[str, object] | None:
    """Returns an image's `size` and, unless it is too large, its `address`. Other files get None."""
    objects, kind = site().store.objects, _MIME_SUBTYPES.get(name[name.rfind(".") :].lower())
    if not (blob and kind):
        return None
    with objects.open(blob) as file:
        if not _MAGIC_BYTES.match(file.read(4096)):
            return None
    if (size := objects.size(blob)) > (MAX_BYTES if alone else MAX_LISTED_BYTES):
        return {"size": size, "address": None}
    return {
        "size": size,
        "address": f"data:image/{kind};base64,{base64.b64encode(objects.get(blob)).decode()}",
    }
