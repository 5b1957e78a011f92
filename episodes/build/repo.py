"""Checks out one commit of a repository, with its past and none of its future."""

from episodes.build import registries
from episodes.build.builder import Builder
from versions import capture, git
from versions.errors import InputError
from versions.recipes import RepoRecipe


def build(builder: Builder, label: str, recipe: RepoRecipe) -> str:
    return builder.start_once({"repo": recipe}, lambda: _check_out(builder, label, recipe))


def _check_out(builder: Builder, label: str, recipe: RepoRecipe) -> str:
    source, commit = recipe["source"], recipe["commit"]
    builder.say(f"Cloning {label}")
    with builder.folder() as folder:
        # With the user's own git settings, for credentials. The checkout is without them, so no filter or hook runs.
        clone = [
            "git",
            "-c",
            "protocol.ext.allow=never",
            "clone",
            "--quiet",
            "--no-checkout",
            "--template=",
            "--",
            source,
            str(folder),
        ]
        registries.run(clone, f"cloning {label}")
        repository = folder / ".git"
        if not git.git(repository, "rev-parse", "--verify", "--quiet", f"{commit}^{{commit}}", may_fail=True):
            raise InputError(f"{label} has no commit {commit} on any branch or tag")
        git.git(
            repository,
            f"--work-tree={folder}",
            "checkout",
            "--quiet",
            "--force",
            "-B",
            "main",
            f"{commit}^{{commit}}",
        )
        return capture.whole(
            builder.store.objects,
            folder,
            git.scrubber(builder.store.objects, folder, recipe.get("tags", False)),
        ).hash
