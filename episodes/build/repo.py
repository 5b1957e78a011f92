"""Checks out a git commit as a task's starting files, with its earlier history and no later commits."""

import re
import tempfile
from pathlib import Path

from episodes.build import registries
from episodes.build.builder import Builder
from versions.errors import InputError
from versions.files import capture
from versions.freeze import git
from versions.model.recipes import RepoRecipe


def build(builder: Builder, label: str, recipe: RepoRecipe) -> str:
    if Path(recipe["source"]).is_dir() and not re.match(r"[0-9a-f]{7,64}($|[~^])", recipe["commit"]):
        recipe = recipe | {"commit": _commit(builder, label, recipe)}  # a branch on this disk may have moved
    return builder.start_once({"repo": recipe}, lambda: _check_out(builder, label, recipe))


def history(builder: Builder, label: str, source: str) -> Path:
    """Returns a git folder with a repository's history. One that isn't a folder is cloned once for all tasks."""
    if (folder := Path(source)).is_dir():
        repository = folder / ".git" if (folder / ".git").exists() else folder
        if not git.git(repository, "rev-parse", "--git-dir", may_fail=True):
            raise InputError(f"{label}: {source} is not the top of a git repository")
        return repository
    if source not in builder.clones:
        builder.say(f"Cloning {source}")
        clone = tempfile.TemporaryDirectory(dir=builder.store.root / "tmp")
        _clone(source, Path(clone.name), "--bare", label)
        builder.clones[source] = clone
    return Path(builder.clones[source].name)


def _clone(source: str, folder: Path, how: str, label: str) -> None:
    """Clones with the user's git settings, for credentials. With no checkout, no filter or hook runs."""
    command = ["git", "-c", "protocol.ext.allow=never", "clone", "--quiet", how, "--template="]
    registries.run([*command, "--", source, str(folder)], f"cloning {label}")


def _commit(builder: Builder, label: str, recipe: RepoRecipe) -> str:
    if not (commit := git.resolve(history(builder, label, recipe["source"]), recipe["commit"])):
        raise InputError(f"{label} has no commit {recipe['commit']} on any branch or tag")
    return commit


def _check_out(builder: Builder, label: str, recipe: RepoRecipe) -> str:
    commit, objects = _commit(builder, label, recipe), builder.store.objects
    builder.say(f"Checking out {label}")
    with builder.folder() as folder:
        _clone(str(history(builder, label, recipe["source"]).resolve()), folder, "--no-checkout", label)
        git.git(
            folder / ".git", f"--work-tree={folder}", "checkout", "--quiet", "--force", "-B", "main", commit
        )
        return capture.store_folder(objects, folder, git.scrubber(objects, folder)).hash
