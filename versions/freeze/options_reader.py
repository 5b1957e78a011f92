"""Freezes the `system_prompt`, `args`, `env` and `home` options of an agent or a condition."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from versions.config import benchmark_spec
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Objects
from versions.model.options import Options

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

    def options(self, key: str, keys: benchmark_spec.OptionKeys) -> Options:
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
        self._refuse_blind_words(key, keys, options.get("home_tree"))
        return options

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

    def _refuse_blind_words(self, key: str, keys: benchmark_spec.OptionKeys, home: str | None) -> None:
        """Raises if the options contain one of the `blind_words`, unless their own condition lists it."""
        listed = [self.benchmark.blind_words, *(c.blind_words for c in self.benchmark.conditions.values())]
        own = keys.blind_words if isinstance(keys, benchmark_spec.Condition) else []
        words = [w for each in listed for w in each if w.casefold() not in map(str.casefold, own)]
        for part, text in self._texts(keys, home) if words else ():
            folded = text.casefold()
            if word := next((word for word in words if word.casefold() in folded), None):
                raise InputError(
                    f"{self._where(key)}: {part} contains {word!r}, one of the `blind_words`, and would unblind the test",
                    "only a condition that lists a word may use it",
                )

    def _texts(self, keys: benchmark_spec.OptionKeys, home: str | None) -> Iterator[tuple[str, str]]:
        yield "`system_prompt`", keys.system_prompt
        yield "`args`", " ".join(keys.args)
        for name, value in keys.env.items():
            yield f"`env.{name}`", f"{name}={value}"
        for path, entry in tree.walk(self.objects, home):
            content = self.objects.get(entry.hash) if entry.is_file else b""
            readable = "" if b"\0" in content else content.decode(errors="replace")
            yield f"{tree.path_text(path)} in `home`", f"{tree.path_text(path)}\n{readable}"
