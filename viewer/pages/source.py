"""The pages that browse, diff, download and preview the files that a run left."""

import gzip
import io
import tarfile
import tempfile
from urllib.parse import unquote_to_bytes

from flask import Response, abort, request, send_file

from episodes.records.run import Run
from episodes.views import run_changes
from episodes.workspace import system_changes
from versions.diff import differences
from versions.files import tree, unpack
from versions.files.objects import Objects
from viewer import preview
from viewer.components import changed_files, markup, pictures
from viewer.page_context import Page, page, pages, query_number, site
from viewer.pages.run import find_run, raw_response

MAX_SHOWN = 512 << 10
LINES_PER_PAGE = 2000  # of one file's diff


def query_path() -> bytes:
    """Returns the `path` of the query as bytes, because a file's name need not be UTF-8."""
    pairs = (pair.partition(b"=") for pair in request.query_string.split(b"&"))
    return next(
        (unquote_to_bytes(value.replace(b"+", b" ")) for key, _, value in pairs if key == b"path"), b""
    )


def file_context(objects: Objects, path: bytes, entry: tree.Entry) -> dict[str, object]:
    name, text = tree.path_text(path), objects.text(entry.hash, MAX_SHOWN)
    return {
        "name": name,
        "entry": entry,
        "picture": pictures.picture(name, entry.hash, alone=True),
        "source": None if "\0" in text else markup.highlighted(name, text),
        "cut": entry.size > MAX_SHOWN,
    }


def browse(root: str, path: bytes) -> Page:
    objects = site().store.objects
    inside = path.removeprefix(b"/")
    entry = (tree.find(objects, root, inside) if inside else tree.root(objects, root)) or abort(
        404, "There is no such file."
    )
    parts = path.removesuffix(b"/").split(b"/") if path else []
    context: dict[str, object] = {
        "path": path,
        "entry": entry,
        "crumbs": [
            (tree.path_text(part) or "the machine", b"/".join(parts[: n + 1]) or b"/")
            for n, part in enumerate(parts)
        ],
    }
    listed = []
    if entry.kind == tree.FOLDER:
        children = sorted(
            tree.read(objects, entry.hash).items(), key=lambda item: item[1].kind != tree.FOLDER
        )
        context["children"] = listed = [
            (tree.path_text(name), b"/".join([*parts, name]), child) for name, child in children[:2000]
        ]
        context["unlisted"] = max(len(children) - 2000, 0)
    elif entry.kind == tree.LINK:
        context["target"] = tree.path_text(objects.get(entry.hash))
    else:
        context["file"] = file_context(objects, path, entry)
    listing = [{"name": name, **child._asdict()} for name, _, child in listed]
    return Page(lambda: entry._asdict() | {"entries": listing}, context)


def _workspace(run: Run) -> str:
    return str(run.get("workspace_tree") or abort(404, "This run has no files to show."))


def _tree_for(run: Run, path: bytes) -> str:
    """Returns the tree that holds a path: the machine's root if it is absolute, otherwise the workspace."""
    if not path.startswith(b"/"):
        return _workspace(run)
    return system_changes.root_left(site().store.objects, run) or abort(404, "There is no such file.")


@page("/runs/<reference>/files", "files.html")
def files(reference: str) -> Page:
    run = find_run(reference)
    browsed = browse(_tree_for(run, query_path()), query_path())
    return Page(
        browsed.data,
        browsed.context | {"base": f"/runs/{run['run']}", "title": f"Run {run['run'][:8]}", "query": {}},
    )


@pages.get("/runs/<reference>/raw.txt")
def raw_file(reference: str) -> Response:
    entry = tree.find(
        site().store.objects, _tree_for(find_run(reference), query_path()), query_path().lstrip(b"/")
    )
    return raw_response(entry.hash if entry and entry.is_file else None)


@page("/runs/<reference>/diff", "diff.html")
def run_diff(reference: str) -> Page:
    """Compares a run's files with its start, or with those of the run `against`. A `path` picks one file."""
    run, objects, current = find_run(reference), site().store.objects, query_number("page")
    other = find_run(name) if (name := request.args.get("against")) else None
    after = _workspace(run)
    changed, left_out = (
        changed_files.changed(objects, _workspace(other), after)
        if other
        else run_changes.of_run(objects, run, changed_files.changed)
    )
    context: dict[str, object] = {"run": run, "other": other, "page": current}
    if path := query_path():
        file = next((f for f in changed if f.raw == path), None) or abort(404, "That file did not change.")
        lines = differences.patch(objects, file, alone=True)
        context |= {"file": file, "lines": lines, "per_page": LINES_PER_PAGE}
        return Page(lambda: _json_rows(file, lines), context)
    listed = changed[(current - 1) * changed_files.PER_PAGE : current * changed_files.PER_PAGE]
    patches = [(file, differences.patch(objects, file)) for file in listed]
    context |= {
        "patches": patches,
        "count": len(changed),
        "left_out": left_out,
        "per_page": changed_files.PER_PAGE,
    }
    return Page(lambda: [row for file, lines in patches for row in _json_rows(file, lines)], context)


def _json_rows(file: run_changes.ChangedFile, lines: list[str]) -> list[dict[str, object]]:
    """Returns a changed file's rows for the JSON route, where a rename is a removal and an addition."""
    if file.renamed_from is None:
        return [{**{key: value for key, value in vars(file).items() if key != "raw"}, "patch": lines}]
    halves = (
        (differences.Difference(file.renamed_from, "removed", before=file.before), None),
        (differences.Difference(file.path, "added", after=file.after), file.renamed_from),
    )
    objects = site().store.objects
    return [
        vars(half) | {"renamed_from": old, "patch": differences.patch(objects, half)} for half, old in halves
    ]


@pages.get("/runs/<reference>/workspace.tgz")
def download(reference: str) -> Response:
    run, objects, packed = find_run(reference), site().store.objects, tempfile.TemporaryFile()  # noqa: SIM115
    with (
        gzip.GzipFile("", "wb", 3, packed, mtime=0) as zipped,  # with no date, so that two exports are alike
        tarfile.open(fileobj=zipped, mode="w") as archive,
    ):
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
    return preview.response(site().store.objects, find_run(reference))
