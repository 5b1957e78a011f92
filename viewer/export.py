"""Writes the viewer's own pages to files, following every link and making it relative."""

import posixpath
import re
from pathlib import Path

from episodes.exchange import publish
from episodes.store import Store
from versions.errors import Damaged, InputError
from versions.importers.folders import new_folder
from versions.objects import Json, digest
from viewer import app
from viewer.site import Site

_OWN_ENDING = re.compile(r"\.(json|css|js|csv|txt|png|tgz)$")


def _file(url: str) -> str:
    """Names from agents appear only in queries, and those are hashed, so nothing can lead out of the folder."""
    path, _, query = url.partition("?")
    ending = found[0] if (found := _OWN_ENDING.search(path)) else ""
    stem = path.removesuffix(ending).strip("/") + (f"-{digest(query.encode())[:12]}" if query else "")
    return stem + ending if ending else posixpath.join(stem, "index.html")


def export(store: Store, target: Path, include: frozenset[str]) -> Json:
    if not store.ledger.path.exists():
        raise InputError(f"the store {store.root} holds nothing to export", "runner demo")
    seen, waiting = {"/"}, ["/"]

    def relink(current: str, url: str) -> str:
        if url not in seen:
            seen.add(url)
            waiting.append(url)
        return posixpath.relpath(_file(url), posixpath.dirname(_file(current)) or ".")

    with store.writing(), new_folder(target) as folder:
        with store.ledger.locked():  # so that the pages and the ledger show one moment
            head = publish.copy_ledger(store, folder)
            store.index.sync()
            store.index.db.execute("BEGIN")
            store.index.rows("SELECT * FROM position")
        withheld = publish.copy_objects(store, folder, include)
        (folder / "head.txt").write_text(f"{head}\n")
        client = app.create(Site(store, include, relink=relink, head=str(head))).test_client()
        while waiting:
            with client.get(url := waiting.pop()) as response:
                if response.status_code != 200:
                    raise Damaged(f"the page {url} could not be made ({response.status})")
                (path := folder / _file(url)).parent.mkdir(parents=True, exist_ok=True)
                with open(path, "wb") as file:
                    file.writelines(response.iter_encoded())
        store.index.db.execute("ROLLBACK")
    return {"pages": len(seen), "withheld": withheld, "head": str(head)}
