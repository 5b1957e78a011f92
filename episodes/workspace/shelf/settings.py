"""Settings that make pip, uv, npm and apt use only the frozen packages, and fail fast on any other."""

import re
from pathlib import Path

from sandbox import HOME
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import FrozenShelf, Place, Registry

# Lock files name these, so they never change.
AT = "/run/runner/shelf"
PORT = 47081
URL = f"http://127.0.0.1:{PORT}/"

MISSING_INDEX = "-/not-on-the-shelf/"  # uv's last index, which answers that the package is missing
PIP_LINK = "no-network-only-this-shelf"  # pip repeats no server's reason, but it prints its index's name
APT_HOOK = "apt-hook.sh"
_INDEX = f"file://{AT}/{PIP_LINK}"
_PIP = {
    "index-url": _INDEX,
    "retries": "0",
    "disable-pip-version-check": "true",
    "break-system-packages": "true",
}
_LATER_PIP_FILES = ("/etc/pip.conf", "/root/.pip/pip.conf", "/root/.config/pip/pip.conf")
_PIP_INDEX = re.compile(r"^(index.url *[=:]).*", re.MULTILINE)
# uv's index is only in a file: `uv add` would copy a variable's into pyproject.toml.
_UV = {"UV_HTTP_RETRIES": "0"}
_UV_SETTINGS = 'python-downloads = "never"\npip.break-system-packages = true\n'
_UV_NO_INDEX = f'index-url = "{URL}{MISSING_INDEX}"\n'  # unlike an `[[index]]`, it yields to any other file's
_UV_INDEXES = f"""
[[index]]
url = "file://{AT}/pip"

[[index]]
url = "{URL}{MISSING_INDEX}"
default = true
"""
_NPM = {
    "registry": URL,
    "noproxy": "127.0.0.1",
    "fetch-retries": "0",
    "audit": "false",
    "fund": "false",
    "update-notifier": "false",
}
# Debian's npm reads the first; one from nodejs.org, the etc/ beside its bin/.
_SYSTEM_NPM_FILES = ("/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc")
_ROOTS_NPM_FILE = "/root/.npmrc"
_APT = f'Acquire::Retries "0";\nAptCli::Hooks::Install:: "bash {AT}/{APT_HOOK}";\n'


def apt_hook() -> bytes:
    return (Path(__file__).parent / "injected" / APT_HOOK).read_bytes()


def _ini(values: dict[str, str]) -> str:
    return "".join(f"{key} = {value}\n" for key, value in values.items())


def _has_packages(shelf: FrozenShelf, registry: Registry) -> bool:
    """Says whether a registry has packages.
    If not, its installer gets only defaults, since the task may be about its own index."""
    return registry in shelf and shelf[registry]["files_tree"] != tree.EMPTY


def _uv_file(shelf: FrozenShelf) -> str:
    return _UV_SETTINGS + (_UV_INDEXES if _has_packages(shelf, "pip") else _UV_NO_INDEX)


def variables(shelf: FrozenShelf, on_a_machine: bool) -> dict[str, str]:
    """Returns the installers' variables. They override a project's own, unreachable, registry."""
    env: dict[str, str] = {}
    if _has_packages(shelf, "pip"):
        env |= {f"PIP_{key.upper().replace('-', '_')}": value for key, value in _PIP.items()} | _UV
        if not on_a_machine:
            env["UV_LINK_MODE"] = "copy"  # its cache and the workspace are two mounts
    if _has_packages(shelf, "npm"):
        env |= {f"npm_config_{key.replace('-', '_')}": value for key, value in _NPM.items()}
    return env


def home_files(shelf: FrozenShelf) -> dict[str, str]:
    """Returns settings files for an ordinary jail. Its system is read-only, so installs go to ~/.local."""
    home: dict[str, str] = {}
    if "pip" in shelf:  # of a user's two files, pip reads this one first
        home |= {".pip/pip.conf": f"[global]\n{_ini(_PIP)}", ".config/uv/uv.toml": _uv_file(shelf)}
    if "npm" in shelf:
        home[".npmrc"] = _ini(_NPM | {"prefix": f"{HOME}/.local"})
    return home


def system_files(objects: Objects, place: Place) -> dict[str, str]:
    """Returns system-wide settings files for a machine, since `sudo` and `su -` drop the variables."""
    shelf, root = place.get("shelf", {}), place["toolchain"]["root_tree"] if place["toolchain"] else None
    system: dict[str, str] = {}
    if "debian" in shelf:
        system |= _apt_files(objects, shelf["debian"]["files_tree"], root)
    if "pip" in shelf:
        system |= _pip_files(objects, shelf, root)
    if "npm" in shelf:
        system |= _npm_files(objects, shelf, root)
    return system


def _pip_files(objects: Objects, shelf: FrozenShelf, root: str | None) -> dict[str, str]:
    files = {"/etc/xdg/pip/pip.conf": f"[global]\n{_ini(_PIP)}", "/etc/uv/uv.toml": _uv_file(shelf)}
    if not _has_packages(shelf, "pip"):
        return {path: text for path, text in files.items() if not _text(objects, root, path)}
    for path in _LATER_PIP_FILES:
        if (own := _text(objects, root, path)) != (text := _PIP_INDEX.sub(rf"\1 {_INDEX}", own)):
            files[path] = text
    return files


def _npm_files(objects: Objects, shelf: FrozenShelf, root: str | None) -> dict[str, str]:
    """Returns the npmrc files. A later line wins, and the user's file wins over the system's."""
    files = dict.fromkeys((*_SYSTEM_NPM_FILES, _ROOTS_NPM_FILE), _ini(_NPM))
    if _has_packages(shelf, "npm"):
        return {path: f"{_text(objects, root, path)}\n{text}".lstrip() for path, text in files.items()}
    files[_ROOTS_NPM_FILE] = _ini({key: value for key, value in _NPM.items() if key != "registry"})
    return {path: text + _text(objects, root, path) for path, text in files.items()}


def _apt_files(objects: Objects, repository: str, root: str | None) -> dict[str, str]:
    """Returns apt's files, with the toolchain's sources commented out. Sources added later still work."""
    parts = tree.read(objects, tree.subtree(tree.find(objects, root, b"etc/apt/sources.list.d")))
    sources = [
        "/etc/apt/sources.list",
        *(f"/etc/apt/sources.list.d/{tree.path_text(name)}" for name in parts),
    ]
    files = {
        path: re.sub(r"(?m)^(?=.)(?!#)", "# ", text)
        for path in sources
        if (text := _text(objects, root, path))
    }
    lists = f"/var/lib/apt/lists/{AT.replace('/', '_')}_debian_._"  # so that no `update` is needed first
    return files | {
        "/etc/apt/sources.list.d/shelf.list": f"deb [trusted=yes] file:{AT}/debian ./\n",
        "/etc/apt/apt.conf.d/zz-shelf": _APT,
        **{lists + name: _text(objects, repository, f"/{name}") for name in ("Packages", "Release")},
    }


def _text(objects: Objects, root: str | None, path: str) -> str:
    entry = tree.find(objects, root, path[1:].encode())
    return objects.get(entry.hash).decode(errors="replace") if entry and entry.is_file else ""
