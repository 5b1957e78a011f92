"""How a workspace of several packages is installed and tested, under pnpm, Yarn, npm or uv."""

import posixpath
import re
import shlex
from fnmatch import fnmatchcase

import yaml

from versions.errors import InputError
from versions.importers.commits import python
from versions.importers.commits.environment import DEPS, MAKE_DEPS, PATH, Environment, debian
from versions.importers.commits.history import Commit


def members(commit: Commit) -> list[str]:
    """Returns the folders of a JavaScript workspace's packages, or none if the project is no workspace."""
    try:
        listed = (yaml.safe_load(commit.text("pnpm-workspace.yaml")) or {}).get("packages")
    except (yaml.YAMLError, RecursionError):
        raise InputError("its pnpm-workspace.yaml is not valid YAML") from None
    listed = listed or commit.json("package.json").get("workspaces", [])
    globs = [
        each.removeprefix("./").rstrip("/")
        for each in (listed.get("packages", []) if isinstance(listed, dict) else listed)
    ]

    def is_named(folder: str, glob: str) -> bool:
        return fnmatchcase(folder, glob) and ("**" in glob or folder.count("/") == glob.count("/"))

    folders = (posixpath.dirname(path) for path in commit.files if path.endswith("/package.json"))
    return sorted(
        folder
        for folder in folders
        if any(is_named(folder, glob) for glob in globs)
        and not any(is_named(f"!{folder}", glob) for glob in globs if glob.startswith("!"))
    )


def of_node(commit: Commit, parent: Commit) -> Environment:
    """Builds the packages, as they may import each other's output, and runs each one's `test` script."""
    manager, packages, install = _manager(parent)
    build = [f"{manager} run build"] if "build" in commit.json("package.json").get("scripts", {}) else []
    tested = [
        each for each in members(commit) if "test" in commit.json(f"{each}/package.json").get("scripts", {})
    ]
    changed = [
        each for each in tested if any(c.is_test and c.path.startswith(f"{each}/") for c in commit.changes)
    ]

    def command(folders: list[str]) -> str:
        tests = [f"(cd {shlex.quote(folder)} && {manager} run test)" for folder in folders]
        return f"{{ {'; '.join([*build, *(tests or [f'{manager} run test'])])}; }}"

    # CI keeps a runner from watching files, and from writing the snapshots that it lacks.
    env = {
        "CI": "true",
        "YARN_NODE_LINKER": "node-modules",
        "npm_config_manage_package_manager_versions": "false",
    }
    return Environment(
        command(tested),
        None,
        keys={"toolchain": debian("nodejs") | {"npm": packages}, "env": env, "setup": install},
        some_packages=command(changed) if changed and changed != tested else None,
    )


def _manager(commit: Commit) -> tuple[str, list[str], str]:
    """Returns a project's package manager, the packages that give it, and its command to install what is locked."""
    named = re.match(
        r"(pnpm|yarn|npm)@(\d[\d.]*)", str(commit.json("package.json").get("packageManager", ""))
    )
    name, release = named.groups() if named else (None, None)
    if name == "pnpm" or (not name and "pnpm-workspace.yaml" in commit.files):
        lock = "--frozen-lockfile" if "pnpm-lock.yaml" in commit.files else "--no-frozen-lockfile"
        return "pnpm", [f"pnpm@{release or 10}"], f"pnpm install {lock}"
    if name == "yarn" or (not name and "yarn.lock" in commit.files):
        if int((release or "1").partition(".")[0]) > 1:
            return "yarn", [f"@yarnpkg/cli-dist@{release}"], "yarn install"
        return "yarn", [f"yarn@{release or 1}"], "yarn install --frozen-lockfile"
    return "npm", [f"npm@{release or 10}"], "npm ci" if "package-lock.json" in commit.files else "npm install"


def is_uv_workspace(commit: Commit) -> bool:
    """Says whether a Python project has packages that only uv can find."""
    return bool(commit.toml("pyproject.toml").get("tool", {}).get("uv", {}).keys() & {"workspace", "sources"})


def of_uv(parent: Commit) -> Environment:
    groups = parent.toml("pyproject.toml").get("dependency-groups", {})
    options = [
        "--all-packages",
        "--python python3",
        *(f"--group {name}" for name in python.FOR_TESTS if name in groups),
    ]
    options += ["--frozen"] if "uv.lock" in parent.files else []
    return Environment(
        python.PYTEST.whole_suite,
        python.PYTEST.some_files,
        python.PYTEST.runnable,
        {
            "toolchain": debian("python3") | {"pip": ["uv"]},
            "env": {
                "UV_PROJECT_ENVIRONMENT": f"{DEPS}/venv",
                "VIRTUAL_ENV": f"{DEPS}/venv",
                "PATH": f"{DEPS}/venv/bin:{PATH}",
            },
            "setup": f"{MAKE_DEPS} && uv sync {' '.join(options)} && uv pip install pytest",
        },
    )
