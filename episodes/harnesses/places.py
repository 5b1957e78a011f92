"""Where a jail shows the files and packages of a harness or an MCP server."""

from versions.model.options import FrozenPackages

FILES, RUNTIME = "/harness", "/run/runner/runtime"


def server_files(server: str) -> str:
    return f"/mcp/{server}"


def server_program(server: str) -> str:
    return f"/run/runner/mcp/{server}/start"


def runtime_of(server: str | None) -> str:
    return f"/run/runner/mcp/{server}/runtime" if server else RUNTIME


def local_of(runtime: str) -> str:
    return f"{runtime}-local"


def mounts(packages: FrozenPackages, runtime: str) -> dict[str, str]:
    """Returns the trees of some packages by their paths. Each has a folder `bin`, which belongs on PATH."""
    trees = {runtime: packages.get("runtime_tree"), local_of(runtime): packages.get("local_tree")}
    return {path: name for path, name in trees.items() if name}
