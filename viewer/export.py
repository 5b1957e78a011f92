"""Writes the viewer's own pages to files, following every link and making it relative."""

import contextlib
import posixpath
import re
from pathlib import Path
from typing import TypedDict

from episodes.exchange import publish
from episodes.exchange.audience import Audience
from episodes.store import Store
from versions.errors import Damaged, InputError
from versions.importers.folders import new_folder
from versions.objects import digest
from viewer import app
from viewer.site import Site

_OWN_ENDING = re.compile(r"\.(json|css|js|csv|txt|png|tgz)$")


class Exported(TypedDict):
    pages: int
    withheld: int  # objects
    head: str


def _file(url: str) -> str:
    """Names from agents appear only in queries, and those are hashed, so nothing can lead out of the folder."""
    path, _, query = url.partition("?")
    ending = found[0] if (found := _OWN_ENDING.search(path)) else ""
    stem = path.removesuffix(ending).strip("/") + (f"-{digest(query.encode())[:12]}" if query else "")
    return stem + ending if ending else posixpath.join(stem, "index.html")


def export(store: Store, target: Path, audience: Audience) -> Exported:
    if not store.ledger.path.exists():
        raise InputError(f"the store {store.root} holds nothing to export", "runner demo")
    seen, waiting = {"/"}, ["/"]

    def relink(current: str, url: str) -> str:
        if url not in seen:
            seen.add(url)
            waiting.append(url)
        return posixpath.relpath(_file(url), posixpath.dirname(_file(current)) or ".")

    with store.reading(), new_folder(target) as folder, contextlib.ExitStack() as stack:
        with store.ledger.held_still():  # so that the pages and the ledger show one moment
            head = publish.copy_ledger(store, folder)
            stack.enter_context(store.index.held_still())
        withheld = publish.copy_objects(store, folder, audience)
        (folder / "head.txt").write_text(f"{head}\n")
        client = app.create(Site(store, audience, relink=relink, head=str(head))).test_client()
        while waiting:
            with client.get(url := waiting.pop()) as response:
                if response.status_code != 200:
                    raise Damaged(f"the page {url} could not be made ({response.status})")
                (path := folder / _file(url)).parent.mkdir(parents=True, exist_ok=True)
                with open(path, "wb") as file:
                    file.writelines(response.iter_encoded())
    return {"pages": len(seen), "withheld": withheld, "head": str(head)}
