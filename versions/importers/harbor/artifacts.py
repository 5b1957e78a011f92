"""Reads Harbor's `artifacts`: the paths that go from the agent's container to a separate verifier's."""

import posixpath
from dataclasses import dataclass

from versions.config.artifact_paths import is_within
from versions.errors import InputError
from versions.files.objects import Json
from versions.importers.harbor.tables import get

USUAL = "/logs/artifacts"  # Harbor collects it from every task


@dataclass(frozen=True)
class Artifact:
    path: str
    kept_at: str  # in Harbor's folder of results, where no two may overlap
    excluded: tuple[str, ...] = ()  # patterns of tar's


def read(config: Json, notes: list[str]) -> list[Artifact]:
    """Returns the artifacts that Harbor collects, and adds a note for each that it passes over."""
    listed = [_artifact(entry) for entry in get(config, "artifacts", list)]
    if not any(artifact.path == USUAL for artifact in listed):
        listed.insert(0, Artifact(USUAL, USUAL))
    kept: list[Artifact] = []
    for artifact in listed:
        if not (first := next((other for other in kept if _overlap(other, artifact)), None)):
            kept.append(artifact)
        elif not is_within(artifact.path, first.path):
            notes.append(
                f"as in Harbor, the artifact {artifact.path} is left out for overlapping {first.path}"
            )
    return kept


def _artifact(entry: object) -> Artifact:
    table = entry if isinstance(entry, dict) else {"source": entry}
    if get(table, "service", str).strip() not in ("", "main"):
        raise InputError("it needs several containers")
    path, excluded = get(table, "source", str), get(table, "exclude", list)
    if not path.startswith("/") or ".." in path.split("/"):
        raise InputError(f"an artifact is not a plain, absolute path: {path[:100]!r}")
    if not all(isinstance(pattern, str) for pattern in excluded):
        raise InputError("`exclude` should be a list of texts")
    if is_within(path := _normal(path), "/logs/agent"):
        raise InputError(f"its tests read the logs of Harbor's agents: {path}")
    return Artifact(path, _normal(get(table, "destination", str) or path), tuple(excluded))


def _normal(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def _overlap(one: Artifact, other: Artifact) -> bool:
    return is_within(one.kept_at, other.kept_at) or is_within(other.kept_at, one.kept_at)
