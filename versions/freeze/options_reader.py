"""Freezes the options of an agent or a condition, and the skills and MCP servers of a task."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from versions.config import benchmark_spec
from versions.config.harness_spec import OptionKeys, Server
from versions.config.task_spec import TaskFile
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Objects
from versions.freeze import skills_reader
from versions.freeze.program_reader import ProgramReader
from versions.model.options import FrozenServer, Options, Treatment

IN_THE_JAIL = "jail:"  # starts the path of skills that a task's toolchain or setup has made
MAX_HOME_BYTES = 256 << 20  # each attempt gets a copy, in memory
_LOGINS = (
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".local/share/opencode/auth.json",
)


@dataclass
class OptionsReader:
    objects: Objects
    folder: Path
    benchmark: benchmark_spec.Benchmark
    visible: Callable[[Path, str], str]  # freezes a folder that agents will see, given its key
    programs: ProgramReader
    _servers: dict[int, FrozenServer] = field(default_factory=dict)  # as all tasks may share one

    def options(self, key: str, keys: OptionKeys) -> Options:
        """Stores one table's options. `key` is the table's place in benchmark.toml, for errors."""
        options: Options = {}
        if prompt := keys.system_prompt.strip():
            options["system_prompt_blob"] = self.objects.put(prompt.encode())
        if keys.args:
            options["args"] = keys.args
        if keys.env:
            options["env_blob"] = self.objects.put_json(sorted(map(list, keys.env.items())))
        if keys.home:
            options["home_tree"] = self._home(f"{key}.home", keys.home)
        if keys.skills and "{task}" not in keys.skills:
            options["skills_tree"] = self._skills(key, self.folder / keys.skills)
        elif keys.skills and not isinstance(keys, benchmark_spec.Condition):
            raise InputError(
                f"{self._where(f'{key}.skills')} can't have {{task}}",
                "give skills that differ by task to a condition, or to the tasks",
            )
        if keys.mcp:
            options["mcp"] = [
                self._server(key, name, keys.mcp[name], self.folder) for name in sorted(keys.mcp)
            ]
        self._refuse_blind_words(key, keys, options)
        return options

    def for_task(self, key: str, condition: benchmark_spec.Condition, task: str) -> Treatment:
        """Stores a condition's skills, if each task has its own."""
        if not condition.skills or "{task}" not in condition.skills:
            return {}
        skills = self._skills(key, self.folder / condition.skills.replace("{task}", task))
        self._refuse_blind_words(key, condition, {"skills_tree": skills})
        return {"skills_tree": skills}

    def of_task(self, name: str, file: TaskFile, in_the_jail: Callable[[str], str | None]) -> Treatment:
        """Stores a task's skills and servers. `in_the_jail` returns the tree at a path of its system."""
        keys, key, folder = file.keys, f"tasks.{name}", self.folder / "tasks" / name
        found: Treatment = {}
        if keys.skills and keys.skills.startswith(IN_THE_JAIL):
            path, where = keys.skills.removeprefix(IN_THE_JAIL), f"{folder / 'task.toml'}: `skills`"
            if not (top := in_the_jail(path)):
                raise InputError(f"{where}: neither its toolchain nor its workspace has the folder {path}")
            found["skills_tree"] = skills_reader.checked(self.objects, top, Path(path), where)
        elif keys.skills:
            base = folder if file.has_own_skills else self.folder
            found["skills_tree"] = self._skills(key, base / keys.skills.replace("{task}", name))
        if keys.mcp:
            found["mcp"] = [
                self._server(
                    key, each, server, self.folder if server is self.benchmark.mcp.get(each) else folder
                )
                for each, server in sorted(keys.mcp.items())
            ]
        return found

    def forget(self) -> None:
        """Drops what was stored for earlier tasks. Call it when uncommitted objects were discarded."""
        self._servers.clear()

    def _skills(self, key: str, folder: Path) -> str:
        top = self.visible(folder, f"{key}.skills")
        return skills_reader.checked(self.objects, top, folder.resolve(), self._where(f"{key}.skills"))

    def _server(self, key: str, name: str, keys: Server, base: Path) -> FrozenServer:
        if id(keys) not in self._servers:
            packages, files = self.programs.read(f"{key}.mcp.{name}", keys, base, server=name)
            server: FrozenServer = {"name": name, "run": keys.run, **packages}
            if files:
                server["server_tree"] = files
            if keys.env:
                server["env_blob"] = self.objects.put_json(sorted(map(list, keys.env.items())))
            self._servers[id(keys)] = server
        return self._servers[id(keys)]

    def _where(self, key: str) -> str:
        return f"{self.folder / 'benchmark.toml'}: `{key}`"

    def _home(self, key: str, path: str) -> str:
        for login in _LOGINS:  # before any of it is read
            if (self.folder / path / login).is_file():
                raise InputError(
                    f"{self._where(key)} holds the login {login}, and no key may enter a jail",
                    "give it a folder with only the settings",
                )
        home = self.visible(self.folder / path, key)
        if tree.root(self.objects, home).size > MAX_HOME_BYTES:
            raise InputError(f"{self._where(key)} is larger than the limit of {MAX_HOME_BYTES >> 20} MiB")
        for name, entry in tree.walk(self.objects, home):
            if entry.kind == tree.LINK:
                target = posixpath.join(posixpath.dirname(name), self.objects.get(entry.hash))
                if posixpath.normpath(target).split(b"/")[0] in (b"", b".."):
                    raise InputError(
                        f"{self._where(key)}: {tree.path_text(name)} is a link that leads out of the folder",
                        "put a copy in its place",
                    )
        return home

    def _refuse_blind_words(self, key: str, keys: OptionKeys, frozen: Options) -> None:
        """Raises if the options contain one of the `blind_words`, unless their own condition lists it."""
        listed = [self.benchmark.blind_words, *(c.blind_words for c in self.benchmark.conditions.values())]
        own = keys.blind_words if isinstance(keys, benchmark_spec.Condition) else []
        words = [w for each in listed for w in each if w.casefold() not in map(str.casefold, own)]
        for part, text in self._texts(keys, frozen) if words else ():
            folded = text.casefold()
            if word := next((word for word in words if word.casefold() in folded), None):
                raise InputError(
                    f"{self._where(key)}: {part} contains {word!r}, one of the `blind_words`, and would unblind the test",
                    "only a condition that lists a word may use it",
                )

    def _texts(self, keys: OptionKeys, frozen: Options) -> Iterator[tuple[str, str]]:
        yield "`system_prompt`", keys.system_prompt
        yield "`args`", " ".join(keys.args)
        for name, value in keys.env.items():
            yield f"`env.{name}`", f"{name}={value}"
        yield "`mcp`", " ".join(keys.mcp)
        for part, top in (("home", frozen.get("home_tree")), ("skills", frozen.get("skills_tree"))):
            for path, entry in tree.walk(self.objects, top):
                content = self.objects.get(entry.hash) if entry.is_file else b""
                readable = "" if b"\0" in content else content.decode(errors="replace")
                yield f"{tree.path_text(path)} in `{part}`", f"{tree.path_text(path)}\n{readable}"
