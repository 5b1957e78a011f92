"""What tells pip, uv, npm and apt to use the shelf and nothing else, and to give up at once on what it lacks."""

import re
from pathlib import Path

from sandbox import HOME
from versions import tree
from versions.manifest import FrozenShelf, Place
from versions.objects import Objects

# Lock files name these, so they never change.
AT = "/run/runner/shelf"
PORT = 47081
URL = f"http://127.0.0.1:{PORT}/"

LACKING = "-/not-on-the-shelf/"  # uv's last index, which says so of whatever it is asked for
PIP_LINK = "no-network-only-this-shelf"  # pip repeats no server's reason, but it prints its index's name
APT_HOOK = "apt-hook.sh"
_INDEX = f"file://{AT}/{PIP_LINK}"
_PIP = {
    "index-url": _INDEX,
    "retries": "0",
    "disable-pip-version-check": "true",
    "break-system-packages": "true",
}
# uv's index is only in a file: `uv add` would copy a variable's into pyproject.toml.
_UV = {"UV_HTTP_RETRIES": "0"}
_UV_FILE = f"""python-downloads = "never"

[pip]
break-system-packages = true

[[index]]
url = "file://{AT}/pip"

[[index]]
url = "{URL}{LACKING}"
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
_APT = f'Acquire::Retries "0";\nAptCli::Hooks::Install:: "bash {AT}/{APT_HOOK}";\n'


def apt_hook() -> bytes:
    return (Path(__file__).parent / "injected" / APT_HOOK).read_bytes()


def _ini(values: dict[str, str]) -> str:
    return "".join(f"{key} = {value}\n" for key, value in values.items())


def variables(shelf: FrozenShelf, on_a_machine: bool) -> dict[str, str]:
    """Variables win over a project's own settings, which may name a registry that can't be reached."""
    env: dict[str, str] = {}
    if "pip" in shelf:
        env |= {f"PIP_{key.upper().replace('-', '_')}": value for key, value in _PIP.items()} | _UV
        if not on_a_machine:
            env["UV_LINK_MODE"] = "copy"  # its cache and the workspace are two mounts
    if "npm" in shelf:
        env |= {f"npm_config_{key.replace('-', '_')}": value for key, value in _NPM.items()}
    return env


def home_files(shelf: FrozenShelf) -> dict[str, str]:
    """For a jail that is no machine. Its system is read-only, so what would be installed in it goes to ~/.local."""
    home: dict[str, str] = {}
    if "pip" in shelf:
        home |= {".config/pip/pip.conf": f"[global]\n{_ini(_PIP)}", ".config/uv/uv.toml": _UV_FILE}
    if "npm" in shelf:
        home[".npmrc"] = _ini(_NPM | {"prefix": f"{HOME}/.local"})
    return home


def system_files(objects: Objects, place: Place) -> dict[str, str]:
    """For a machine. `sudo` and `su -` drop the variables, so the system's own files say the same."""
    shelf, root = place.get("shelf", {}), place["toolchain"]["root_tree"] if place["toolchain"] else None

    def extended(path: str, text: str) -> dict[str, str]:
        return {path: f"{_text(objects, root, path)}\n{text}".lstrip()}

    system: dict[str, str] = {}
    if "debian" in shelf:
        system |= _apt_files(objects, shelf["debian"]["files_tree"], root)
    if "pip" in shelf:
        system |= {"/etc/xdg/pip/pip.conf": f"[global]\n{_ini(_PIP)}", "/etc/uv/uv.toml": _UV_FILE}
        if re.search(r"index.url", own := _text(objects, root, "/etc/pip.conf")):  # it is read later
            system["/etc/pip.conf"] = re.sub(r"(?m)^(index.url *[=:]).*", rf"\1 {_INDEX}", own)
    if "npm" in shelf:  # Debian's npm reads the first; one from nodejs.org, the etc/ beside its bin/
        for path in ("/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "/root/.npmrc"):
            system |= extended(path, _ini(_NPM))
    return system


def _apt_files(objects: Objects, repository: str, root: str | None) -> dict[str, str]:
    """The toolchain's sources become comments. A source that the agent adds, such as a local one, is still read."""
    parts = tree.read(objects, tree.subtree(tree.find(objects, root, b"etc/apt/sources.list.d")))
    sources = ["/etc/apt/sources.list", *(f"/etc/apt/sources.list.d/{tree.shown(name)}" for name in parts)]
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
