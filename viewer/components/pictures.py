"""Shows stored images inside a page.

An image is a `data:` address in an `<img>`, where an SVG runs no script and loads nothing. It has no address on
the viewer, so it can't be opened with the viewer's origin, even from an export on a plain web server.
"""

import base64
import re

from viewer.page_context import pages, site

MAX_BYTES = 8 << 20
MAX_LISTED_BYTES = 512 << 10  # on a page of many files
_TYPES = {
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
# How each begins. A file that is only named like an image, such as a pointer of Git LFS, is shown as text.
_BEGINNING = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP|....ftypavi|BM|\0\0\x01\0|.*<svg\b", re.DOTALL
)


@pages.app_template_global()
def picture(name: str, blob: str | None, alone: bool = False) -> dict[str, object] | None:
    """Returns the `size` and `address` of an image, with no address if it is too large. Other files get None."""
    objects, kind = site().store.objects, _TYPES.get(name[name.rfind(".") :].lower())
    if not (blob and kind):
        return None
    with objects.open(blob) as file:
        if not _BEGINNING.match(file.read(4096)):
            return None
    if (size := objects.size(blob)) > (MAX_BYTES if alone else MAX_LISTED_BYTES):
        return {"size": size, "address": None}
    return {
        "size": size,
        "address": f"data:image/{kind};base64,{base64.b64encode(objects.get(blob)).decode()}",
    }
