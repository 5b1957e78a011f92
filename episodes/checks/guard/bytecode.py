"""Compiles the hooks once for each toolchain. Their folder is read-only, so each Python process would do it again."""

import io
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

from episodes.workspace.environment_factory import single_jail
from episodes.workspace.jail import RUNNER
from sandbox.config import Limits
from sandbox.output import Tail
from sandbox.scratch import read_back
from versions.files import sealed, tree
from versions.files.objects import Objects, canonical, digest
from versions.model.manifest import Place, place_of

_SCRIPT = Path(__file__).parents[1] / "injected/compile_hooks.py"
_BYTECODE = re.compile(r"(\w+/)+\w+\.[\w-]+\.pyc")
_LIMITS = Limits(60_000, 1 << 30, 64 << 20, 64, 1 << 20)


def of_hooks(objects: Objects, place: Place, sources: Mapping[str, bytes], shown_at: str) -> dict[str, bytes]:
    """Returns the files that the toolchain's `python3` would cache for these sources, by their paths beside them.

    It compiles in a jail with no work in it. Any other release of Python ignores the result.
    """
    if place.get("machine"):  # whose Python is the agent's to change
        return {}
    python = {name: source for name, source in sources.items() if name.endswith(".py")}
    hashes = {name: digest(source) for name, source in python.items()}
    key = digest(canonical([place["toolchain"], place["env"], shown_at, hashes]))
    path = objects.store / "cache/bytecode" / key
    files: dict[str, bytes] | None = sealed.loads(key.encode(), path.read_bytes()) if path.exists() else None
    if files is None:
        files = _unpacked(_compiled(objects, place_of(place), python, shown_at))
        path.parent.mkdir(parents=True, exist_ok=True)
        (draft := Path(objects.temporary())).write_bytes(sealed.dumps(key.encode(), files))
        draft.replace(path)
    return files


def _unpacked(packed: bytes) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            return {name: archive.read(name) for name in archive.namelist() if _BYTECODE.fullmatch(name)}
    except zipfile.BadZipFile:  # the toolchain has no Python, or one too old
        return {}


def _compiled(objects: Objects, place: Place, sources: Mapping[str, bytes], shown_at: str) -> bytes:
    with single_jail(objects, place) as jail:
        jail.load_workspace(tree.EMPTY)
        given = [
            jail.add_file(f"{shown_at.removeprefix(RUNNER)[1:]}/{name}", source)
            for name, source in sources.items()
        ]
        jail.run(["python3", "-I", "-S", "-c", _SCRIPT.read_text(), shown_at, *given], _LIMITS, Tail())
        return read_back(jail.workspace, "bytecode.zip", 16 << 20) or b""
