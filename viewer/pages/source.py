"""The files that a run left: browsed, compared with the start, downloaded and previewed."""

import io
import tarfile
import tempfile
from itertools import islice
from urllib.parse import unquote_to_bytes

from flask import Response, abort, request, send_file

from episodes.exchange import published
from episodes.records.run import Run
from episodes.workspace import changes
from versions import diff, tree, unpack
from versions.objects import Objects
from viewer import markup, preview
from viewer.pages.run import found, raw
from viewer.site import Page, number, page, pages, site

MAX_SHOWN = 512 << 10
PER_PAGE = 25  # changed files


def asked_path() -> bytes:
    """Returns the `path` of the query as bytes, because a file's name need not be UTF-8."""
    pairs = (pair.partition(b"=") for pair in request.query_string.split(b"&"))
    return next(
        (unquote_to_bytes(value.replace(b"+", b" ")) for key, _, value in pairs if key == b"path"), b""
    )


def shown_file(objects: Objects, path: bytes, entry: tree.Entry) -> dict[str, object]:
    text = objects.text(entry.hash, MAX_SHOWN)
    source = None if "\0" in text else markup.highlighted(tree.shown(path), text)
    return {"name": tree.shown(path), "entry": entry, "source": source, "cut": entry.size > MAX_SHOWN}


def browse(root: str, path: bytes) -> Page:
    objects = site().store.objects
    entry = (tree.find(objects, root, path) if path else tree.root(objects, root)) or abort(
        404, "There is no such file."
    )
    parts = path.split(b"/") if path else []
    context: dict[str, object] = {
        "path": path,
        "entry": entry,
        "crumbs": [(tree.shown(part), b"/".join(parts[: n + 1])) for n, part in enumerate(parts)],
    }
    listed = []
    if entry.kind == tree.FOLDER:
        children = sorted(
            tree.read(objects, entry.hash).items(), key=lambda item: item[1].kind != tree.FOLDER
        )
        context["children"] = listed = [
            (tree.shown(name), b"/".join([*parts, name]), child) for name, child in children[:2000]
        ]
        context["unlisted"] = max(len(children) - 2000, 0)
    elif entry.kind == tree.LINK:
        context["target"] = tree.shown(objects.get(entry.hash))
    else:
        context["file"] = shown_file(objects, path, entry)
    listing = [{"name": name, **child._asdict()} for name, _, child in listed]
    return Page(lambda: entry._asdict() | {"entries": listing}, context)


def _workspace(run: Run) -> str:
    return str(run.get("workspace_tree") or abort(404, "This run has no files to show."))


@page("/runs/<reference>/files", "files.html")
def files(reference: str) -> Page:
    run = found(reference)
    browsed = browse(_workspace(run), asked_path())
    return Page(
        browsed.data,
        browsed.context | {"base": f"/runs/{run['run']}", "title": f"Run {run['run'][:8]}", "query": {}},
    )


@pages.get("/runs/<reference>/raw.txt")
def raw_file(reference: str) -> Response:
    entry = tree.find(site().store.objects, _workspace(found(reference)), asked_path())
    return raw(entry.hash if entry and entry.is_file else None)


@page("/runs/<reference>/diff", "diff.html")
def run_diff(reference: str) -> Page:
    run, objects, current = found(reference), site().store.objects, number("page")
    made = changes.made(objects, published.start_of(objects, run) or tree.EMPTY, _workspace(run))
    listed = [
        diff.of_change(change) for change in islice(made, (current - 1) * PER_PAGE, current * PER_PAGE + 1)
    ]
    patches = [(difference, diff.patch(objects, difference)) for difference in listed[:PER_PAGE]]
    return Page(
        lambda: [vars(d) | {"patch": lines} for d, lines in patches],
        {"run": run, "patches": patches, "page": current, "more": len(listed) > PER_PAGE},
    )


@pages.get("/runs/<reference>/workspace.tgz")
def download(reference: str) -> Response:
    run, objects, packed = found(reference), site().store.objects, tempfile.TemporaryFile()  # noqa: SIM115
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=3) as archive:
        for path, entry in tree.walk(objects, _workspace(run), f"{run['run']}/".encode()):
            member = tarfile.TarInfo(path.decode(errors="surrogateescape"))
            member.mtime, member.mode = unpack.FROZEN_AT, 0o644 if entry.kind == tree.FILE else 0o755
            member.type = {tree.FOLDER: tarfile.DIRTYPE, tree.LINK: tarfile.SYMTYPE}.get(
                entry.kind, tarfile.REGTYPE
            )
            member.size = objects.size(entry.hash) if entry.is_file else 0
            member.linkname = (
                objects.get(entry.hash).decode(errors="surrogateescape") if entry.kind == tree.LINK else ""
            )
            with objects.open(entry.hash) if entry.is_file else io.BytesIO() as content:
                archive.addfile(member, content)
    packed.seek(0)
    return send_file(packed, "application/gzip", as_attachment=True, download_name=f"{run['run']}.tgz")


@pages.get("/runs/<reference>/preview")
def built_page(reference: str) -> Response:
    return preview.response(site().store.objects, found(reference))
