"""An arm's MCP servers: the scripts that start those of `mcp`, and the ones that `home` or `args` set up."""

import re
import shlex
import tomllib
from collections.abc import Iterator
from typing import NamedTuple

from episodes.harnesses import places, settings_files
from episodes.harnesses.interface import LaunchContext
from episodes.records.assignment import Assignment
from sandbox.gateway.dialects.shapes import nested, string, table
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Json, Objects
from versions.model.options import FrozenServer

_TABLES = ("mcpServers", "mcp_servers", "mcp")  # as the harnesses call their lists of servers
_PLACEHOLDER = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}|\{env:(\w+)\}|\$(\w+)")
_MAX_DEPTH, _MAX_BYTES = 3, 4 << 20  # of a settings file in `home`


class Server(NamedTuple):
    name: str
    argv: list[str]  # empty if it is reached by a URL
    origin: str  # the key or file that sets it up


def start_script(objects: Objects, server: FrozenServer, inherited: dict[str, str]) -> bytes:
    """Returns the script that starts a server. It sets every variable, as each harness passes on different ones."""
    variables = inherited | dict(objects.get_json(server["env_blob"]) if "env_blob" in server else ())
    lines = [
        f"export {name}={shlex.quote(value)}" for name, value in variables.items() if name.isidentifier()
    ]
    lines += [f'PATH={at}/bin:"$PATH"' for at in places.mounts(server, places.runtime_of(server["name"]))]
    return "\n".join(["#!/bin/sh", *lines, f"exec {shlex.join(server['run'])}\n"]).encode()


def task_variables(assignment: Assignment) -> dict[str, str]:
    """Returns the variables of a task and its toolchain, apart from PATH."""
    variables = {name: value for name, value in assignment["env"] if name != "PATH"}
    for layer in assignment["toolchain"]["layers"] if assignment["toolchain"] else ():
        for name, value in layer["env"]:
            variables[name] = f"{variables[name]}:{value}" if name in variables else value
    return variables


def of_arm(setting: LaunchContext) -> list[Server]:
    own = [Server(name, [program], "`mcp`") for name, program in setting.servers.items()]
    return [*own, *(server for server in in_settings(setting) if server.name not in setting.servers)]


def in_settings(setting: LaunchContext) -> list[Server]:
    """Returns the servers that `home` and `args` set up, in any harness's words.

    A file that this harness doesn't read counts too, as its author meant the server to be there.
    """
    found: dict[str, Server] = {}
    for origin, settings in _settings(setting):
        lists = (table(holder.get(key)) for holder in nested(settings, ()) for key in _TABLES)
        for name, entry in ((name, table(entry)) for each in lists for name, entry in each.items()):
            is_off = entry.get("disabled") is True or entry.get("enabled") is False
            if not is_off and entry.keys() & {"command", "url", "httpUrl"}:
                found.setdefault(name, Server(name, _argv(setting, entry), origin))
    return list(found.values())


def _settings(setting: LaunchContext) -> Iterator[tuple[str, Json]]:
    for raw, entry in tree.walk(setting.objects, setting.home):
        path = tree.path_text(raw)
        is_near = path.count("/") < _MAX_DEPTH or any(word.endswith(path) for word in setting.args)
        if entry.is_file and entry.size <= _MAX_BYTES and is_near and settings_files.has_keys(path):
            try:
                yield f"{path} in `home`", settings_files.read(path, setting.home_text(path))
            except InputError:
                if any(key.encode() in setting.objects.get(entry.hash) for key in _TABLES[:2]):
                    raise
    assigned = "\n".join(word for word in setting.args if word.startswith("mcp_servers."))
    inline = (word[word.index("{") :] for word in setting.args if '"mcpServers"' in word and "{" in word)
    try:
        yield "`args`", tomllib.loads(assigned)
        yield from (("`args`", settings_files.read("args.json", text)) for text in inline)
    except (ValueError, InputError):  # it is the harness's to judge
        return


def _argv(setting: LaunchContext, entry: Json) -> list[str]:
    """Returns a server's command, with the jail's variables filled in as harnesses do."""
    command, args = entry.get("command"), entry.get("args")
    words = [
        *(command if isinstance(command, list) else [command]),
        *(args if isinstance(args, list) else ()),
    ]
    own = table(entry.get("env") or entry.get("environment"))
    known = task_variables(setting.assignment) | setting.env | {"HOME": setting.home_folder}
    known |= dict.fromkeys(("PWD", "CLAUDE_PROJECT_DIR"), setting.assignment["workdir"])

    def value(found: re.Match[str]) -> str:
        return known.get(found[1] or found[3] or found[4], found[0] if found[2] is None else found[2])

    folder = ["-C", entry["cwd"]] if string(entry.get("cwd")) else []
    argv = ["env", *folder, *(f"{name}={text}" for name, text in own.items()), *map(str, words)]
    return [_PLACEHOLDER.sub(value, word) for word in argv] if command else []
