"""Runs git, and rebuilds a task's repository so that it holds one commit's history and nothing else.

Later commits, other refs, stashes, the reflog, remotes and hooks can all give an answer away. The rebuilt
repository is also the same bytes however the original was packed, cloned or last refreshed.
"""

import os
import subprocess
import tempfile
from pathlib import Path

from versions.errors import HostError, InputError
from versions.files import capture, tree
from versions.files.objects import Objects
from versions.files.tree import Entry

_ISOLATED_ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "LC_ALL": "C",
}
_IDENTITY = "[user]\n\tname = agent\n\temail = agent@localhost\n"


def git(repository: Path, *args: str, stdin: bytes = b"", may_fail: bool = False) -> bytes:
    return raw_output(repository, *args, stdin=stdin, may_fail=may_fail).strip()


def raw_output(repository: Path, *args: str, stdin: bytes = b"", may_fail: bool = False) -> bytes:
    """Returns what git prints, byte for byte. It runs without the user's settings."""
    command = ["git", "--no-replace-objects", f"--git-dir={repository}", *args]
    try:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            env={"PATH": os.environ.get("PATH", os.defpath), **_ISOLATED_ENV},
        )
    except FileNotFoundError:
        raise HostError(f"git is needed to freeze {repository}", "runner doctor --fix") from None
    if done.returncode and not may_fail:
        raise InputError(
            f"{repository}: git {args[0]} failed: {done.stderr.decode(errors='replace').strip()}"
        )
    return done.stdout


def history_only(objects: Objects, source: Path, bare: bool = False) -> Entry:
    """Returns a git folder that holds the history of `source`'s HEAD, and the tags on that history."""
    algorithm = git(source, "rev-parse", "--show-object-format").decode()
    head = git(source, "rev-parse", "--verify", "--quiet", "HEAD^{commit}", may_fail=True)
    branch = git(source, "symbolic-ref", "--quiet", "HEAD", may_fail=True)
    with tempfile.TemporaryDirectory(dir=objects.store / "tmp") as scratch:
        target = Path(scratch)
        for folder in ("objects/pack", "refs/heads", "refs/tags"):
            (target / folder).mkdir(parents=True)
        (target / "config").write_text(_config(algorithm, bare))
        (target / "HEAD").write_bytes((b"ref: " + branch if branch else head) + b"\n")
        if head:
            kept = _tags_on(source, head)
            _copy_history(source, target, head, [line.split()[0] for line in kept.splitlines()])
            if kept:
                (target / "packed-refs").write_bytes(kept + b"\n")
            if branch:
                git(
                    target,
                    "-c",
                    "core.logAllRefUpdates=false",
                    "update-ref",
                    os.fsdecode(branch),
                    head.decode(),
                )
            if not bare:
                git(target, "read-tree", "HEAD")
        return capture.store_folder(objects, target)


def commit_in(objects: Objects, checkout: str) -> str:
    """Returns the commit of a tree that `builds.repo` made."""
    branch = tree.find(objects, checkout, b".git/refs/heads/main")
    return objects.get(branch.hash).decode().strip() if branch else ""


def resolve(repository: Path, revision: str) -> str | None:
    """Returns the id of the commit that a revision names, such as `v1.2`, `main~3` or `4f2a9c1^`."""
    wanted = f"{revision}^{{commit}}"
    return (
        git(
            repository, "rev-parse", "--verify", "--quiet", "--end-of-options", wanted, may_fail=True
        ).decode()
        or None
    )


def _config(algorithm: str, bare: bool) -> str:
    core = f"[core]\n\trepositoryformatversion = {int(algorithm != 'sha1')}\n\tbare = {str(bare).lower()}\n"
    return core + _IDENTITY + ("" if algorithm == "sha1" else f"[extensions]\n\tobjectformat = {algorithm}\n")


def _tags_on(source: Path, head: bytes) -> bytes:
    """Returns a line with the object and the name of each tag on `head` or before it."""
    return git(
        source, "for-each-ref", f"--merged={head.decode()}", "--format=%(objectname) %(refname)", "refs/tags"
    )


def _copy_history(source: Path, target: Path, head: bytes, tags: list[bytes]) -> None:
    listing = git(source, "rev-list", "--objects", "--stdin", stdin=b"\n".join([head, *tags, b""])) + b"\n"
    same_every_time = ("--threads=1", "--no-reuse-object", "--compression=0", "--delta-base-offset")
    pack = ("-c", "pack.writeReverseIndex=false", "pack-objects", "--quiet", *same_every_time)
    # Packing reads the source's objects through the new repository, so that its own settings play no part.
    alternates = target / "objects/info/alternates"
    alternates.parent.mkdir()
    alternates.write_bytes(
        git(source, "rev-parse", "--path-format=absolute", "--git-path", "objects") + b"\n"
    )
    git(target, *pack, str(target / "objects/pack/pack"), stdin=listing)
    alternates.unlink()
    if git(source, "rev-parse", "--is-shallow-repository") == b"true":
        (target / "shallow").write_bytes(git(source, "rev-list", "--max-parents=0", head.decode()) + b"\n")


def scrubber(objects: Objects, folder: Path) -> capture.Substitute:
    """Returns a `Substitute` that replaces each repository below `folder` with its `history_only` form."""

    def substitute(prefix: bytes, names: list[bytes]) -> dict[bytes, Entry | None]:
        if b".git" in names:
            return {b".git": history_only(objects, folder / os.fsdecode(prefix) / ".git")}
        if b"HEAD" in names and b"objects" in names and b"refs" in names:
            bare = history_only(objects, folder / os.fsdecode(prefix), bare=True)
            return {**dict.fromkeys(names), **tree.read(objects, bare.hash)}
        return {}

    return substitute
