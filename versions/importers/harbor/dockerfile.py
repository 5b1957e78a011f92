"""Interprets a Dockerfile without Docker, turning each stage into commands and files for a toolchain."""

import copy
import platform
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path

from versions import shell
from versions.errors import InputError
from versions.importers import source
from versions.importers.harbor import context, expansion, images, instructions, programs, tables
from versions.importers.harbor.adapting import Adapter
from versions.importers.harbor.instructions import Instruction
from versions.importers.harbor.layouts import Layout
from versions.importers.harbor.programs import BUILD

_MAX_VARIABLES = 1 << 20
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
_PLATFORM = {"OS": "linux", "ARCH": _ARCHITECTURE, "PLATFORM": f"linux/{_ARCHITECTURE}"}
_NO_EFFECT = ("EXPOSE", "LABEL", "MAINTAINER", "STOPSIGNAL", "VOLUME", "HEALTHCHECK")
_UV_IMAGE = re.compile(r"ghcr\.io/astral-sh/uv(?::([\d.]+|latest))?(@sha256:\w+)?")
_MAX_STAGES = 50


@dataclass
class Stage:
    base: images.Base
    workdir: str  # empty while only the real image knows it
    user: str  # likewise
    env: dict[str, str] = field(default_factory=dict)
    arguments: dict[str, str] = field(default_factory=dict)
    shell: list[str] = field(default_factory=lambda: ["/bin/sh", "-c"])
    entrypoint: list[str] | None = None  # None is the real image's, as for `command`
    command: list[str] | None = None
    steps: list[list[str]] = field(default_factory=list)
    kept: list[list[str]] = field(default_factory=list)  # commands that save what later stages copy from it
    scripts: list[str] = field(default_factory=list)  # of its RUNs
    destinations: list[str] = field(default_factory=list)  # of its COPYs
    has_owners: bool = False  # or modes, which only a machine keeps

    @property
    def variables(self) -> dict[str, str]:
        return {"PATH": _PATH} | self.arguments | self.env

    def add(self, argv: list[str], user: str = "root") -> None:
        self.steps.append(["/bin/sh", f"{BUILD}/step.sh", user, self.workdir, *argv])

    def run(self, argv: list[str]) -> None:
        self.add(["env", *(f"{k}={v}" for k, v in (self.arguments | self.env).items()), *argv], self.user)

    def path(self, written: str) -> str:
        return posixpath.normpath(posixpath.join(self.workdir, written)).replace("//", "/")


class Build:
    """A Dockerfile's final stage and the stages that it needs. It fills `files`, the toolchain's folder."""

    def __init__(self, layout: Layout, files: Path, real_images: bool) -> None:
        self.notes: list[str] = []
        self.uv_releases: set[str] = set()
        self.earlier: list[Stage] = []  # that files are copied from, in the order to build them
        self._layout, self._files, self._real_images = layout, files, real_images
        self._context = context.Context(layout.context, layout.dockerfile)
        self._globals = {side + key: v for side in ("TARGET", "BUILD") for key, v in _PLATFORM.items()}
        self._names: dict[str, int] = {}
        self._instructions: list[list[Instruction]] = []
        self._stages: dict[int, Stage] = {}
        self._slots = 0
        try:
            self.last = self._prebuilt() if layout.image else self._built()
        except InputError as error:
            raise InputError(f"its image can't be built here: {error}") from None

    def _built(self) -> Stage:
        self._split()
        if (target := self._layout.target.lower()) and target not in self._names:
            raise InputError(f"the Dockerfile has no stage {target}")
        return self._stage(self._names.get(target, len(self._instructions) - 1))

    def _prebuilt(self) -> Stage:
        """Returns a stage for the task's prebuilt image, with what Harbor uploads to its workdir."""
        stage = _start(images.base(self._layout.image, is_real=True))
        if folder := self._layout.upload:
            slot, workdir = self._slot(), self._layout.workdir or "."
            self._keep_modes(
                stage, context.Context(folder.parent).copy(folder, self._host_path(f"{slot}/0/it"))
            )
            stage.add(["/bin/sh", f"{BUILD}/copy.sh", slot, "", "", workdir])
        return stage

    def _split(self) -> None:
        for instruction in instructions.parse(source.read(self._layout.dockerfile)):
            if instruction.name == "FROM":
                if named := re.search(r"(?i)\sas\s+(\S+)$", instruction.rest):
                    self._names[named[1].lower()] = len(self._instructions)
                self._instructions.append([instruction])
            elif self._instructions:
                self._instructions[-1].append(instruction)
            elif instruction.name == "ARG":
                self._globals |= self._arguments(instruction, self._globals)
            else:
                raise InputError(f"the Dockerfile has no FROM before `{instruction}`")
        if not 0 < len(self._instructions) <= _MAX_STAGES:
            raise InputError(f"the Dockerfile has {'too many stages' if self._instructions else 'no FROM'}")

    def _stage(self, number: int) -> Stage:
        if number not in self._stages:
            first, *others = self._instructions[number]
            image = _words(first, self._globals)[0]
            if (parent := self._names.get(image.lower(), number)) < number:
                stage = copy.deepcopy(self._stage(parent))
                stage.kept = []
            elif image == "scratch":
                raise InputError("the Dockerfile has a stage FROM scratch")
            else:
                stage = _start(images.base(image, self._real_images))
            for instruction in others:
                self._apply(stage, instruction, number)
            self._stages[number] = stage
        return self._stages[number]

    def _apply(self, stage: Stage, instruction: Instruction, number: int) -> None:
        if sum(map(len, stage.variables.values())) > _MAX_VARIABLES:
            raise InputError(f"the Dockerfile's variables hold over {_MAX_VARIABLES >> 20} MiB")
        match instruction.name:
            case "ARG":
                stage.arguments |= self._arguments(instruction, stage.variables)
            case "ENV":
                stage.env |= _pairs(instruction, stage.variables)
                if not stage.base.workdir and "$" in instruction.rest:
                    self.notes.append("its ENV is expanded with the usual PATH, not its image's variables")
            case "WORKDIR":
                stage.workdir = stage.path(" ".join(_words(instruction, stage.variables)))
                stage.add(["true"], stage.user)
            case "USER":
                stage.user = tables.user(_words(instruction, stage.variables)[0])
            case "SHELL":
                stage.shell = instruction.as_list() or stage.shell
            case "RUN":
                self._run(stage, instruction)
            case "COPY" | "ADD":
                self._copy(stage, instruction, number)
            case "ENTRYPOINT":
                stage.entrypoint = _argv(stage, instruction)
            case "CMD":
                stage.command = _argv(stage, instruction)
            case name if name not in _NO_EFFECT:
                raise InputError(f"the Dockerfile uses {name[:40]}")

    def _arguments(self, instruction: Instruction, variables: dict[str, str]) -> dict[str, str]:
        found = {}
        for name, equals, value in (word.partition("=") for word in _words(instruction, variables)):
            if equals or name in self._globals or name in self._layout.arguments:
                found[name] = self._layout.arguments.get(
                    name, value if equals else self._globals.get(name, "")
                )
        return found

    def _run(self, stage: Stage, instruction: Instruction) -> None:
        for name, value in instruction.options:
            if name != "network" and not (name == "mount" and "type=cache" in value):
                raise InputError(f"the Dockerfile uses RUN --{name}={value[:40]}")
        if argv := instruction.as_list():
            stage.scripts.append(" ".join(argv))
            return stage.run(argv)
        is_script = len(instruction.documents) == 1 and not instruction.without_documents()
        documents = "".join(f"\n{document.text}{document.name}" for document in instruction.documents)
        script = instruction.documents[0].text if is_script else instruction.rest + documents
        adapter = Adapter(stage.base, False, self.uv_releases, self.notes)
        if not script.startswith("#!") or script.partition("\n")[0].endswith("sh"):
            script = adapter.adapted(script)
        stage.scripts.append(script)
        self._adapt_files(adapter, script)
        if not script.startswith("#!"):
            return stage.run([*stage.shell, script])
        programs.write(self._host_path(path := f"{self._slot()}/script"), script)
        return stage.run([path])

    def _adapt_files(self, adapter: Adapter, script: str) -> None:
        """Adapts the copied shell scripts that a RUN starts."""
        started = {
            posixpath.basename(word.text)
            for command in shell.commands(script)
            for word in command.words[: 2 if command.program in ("sh", "bash", "source", ".") else 1]
        }
        for path in self._files.rglob("*.sh"):
            if path.name in started and path.is_file() and not path.is_symlink():
                text = path.read_text(errors="replace")
                if (adapted := adapter.adapted(text)) != text:
                    path.write_text(adapted)

    def _copy(self, stage: Stage, instruction: Instruction, number: int) -> None:
        options = {name: expansion.word(v, stage.variables) for name, v in instruction.options}
        if odd := sorted(options.keys() - {"from", "chown", "chmod", "link"}):
            raise InputError(f"the Dockerfile uses {instruction.name} --{odd[0]}")
        listed = [expansion.plain(word, stage.variables) for word in instruction.as_list() or ()]
        *patterns, destination = listed or _words(instruction, stage.variables)
        if not patterns and not instruction.documents:
            raise _unreadable(instruction)
        slot = self._slot()
        if "from" in options:
            self._from_stage(stage, options["from"], patterns, slot, number)
        else:
            self._from_context(stage, instruction, patterns, slot)
        is_folder = posixpath.basename(destination) in ("", ".") or len(patterns) > 1
        target = stage.path(destination) + ("/" if is_folder else "")
        owner, mode = options.get("chown", ""), options.get("chmod", "")
        stage.add(["/bin/sh", f"{BUILD}/copy.sh", slot, owner, mode, target])
        stage.destinations.append(target)
        stage.has_owners |= bool(options.keys() - {"link"})

    def _from_context(self, stage: Stage, instruction: Instruction, patterns: list[str], slot: str) -> None:
        if remote := [pattern for pattern in patterns if re.search("://|^git@", pattern)]:
            raise InputError(f"the Dockerfile's {instruction.name} fetches {remote[0]}")
        paths = [path for pattern in patterns for path in self._context.matching(pattern)]
        for place, path in enumerate(paths):
            if instruction.name == "ADD" and context.is_archive(path):
                context.decompress(path, self._host_path(f"{slot}/{place:05}.unpack/archive.tar"))
                stage.has_owners = True
                continue
            self._keep_modes(
                stage, self._context.copy(path, self._host_path(f"{slot}/{place:05}/{path.name}"))
            )
        for document in instruction.documents:
            text = expansion.plain(document.text, stage.variables) if document.expands else document.text
            programs.write(file := self._host_path(f"{slot}/here/{document.name}"), text)
            file.chmod(0o644)

    def _keep_modes(self, stage: Stage, modes: dict[Path, int]) -> None:
        for mode in sorted(set(modes.values())):
            names = [f"/{path.relative_to(self._files)}" for path in modes if modes[path] == mode]
            stage.steps += [["chmod", f"{mode:o}", *names[i : i + 200]] for i in range(0, len(names), 200)]
            stage.has_owners = True

    def _from_stage(self, stage: Stage, name: str, patterns: list[str], slot: str, number: int) -> None:
        earlier = int(name) if name.isdecimal() else self._names.get(name.lower(), number)
        if earlier < number:
            other = self._stage(earlier)
            if not any(other is one for one in self.earlier):
                self.earlier.append(other)
            steps, folder = other.kept, ""
        elif uv := _UV_IMAGE.fullmatch(name):  # it holds only what uv's wheel holds
            self.uv_releases.add(release := uv[1] or "latest")
            stage.steps.append(["/bin/sh", programs.UV, "fetch", release])
            steps, folder = stage.steps, f"{programs.KEPT}/uv-{release}/bin"
        else:
            raise InputError(f"the Dockerfile copies from {name}, which is no earlier stage")
        for place, pattern in enumerate(patterns):
            path = folder + posixpath.normpath(f"/{pattern.lstrip('/')}")
            if path == "/":
                raise InputError(f"the Dockerfile copies the whole of the stage {name}")
            steps.append(["/bin/sh", f"{BUILD}/stages.sh", "keep", f"{slot}/{place:05}", path])

    def _slot(self) -> str:
        self._slots += 1
        return f"{BUILD}/{self._slots}"

    def _host_path(self, path: str) -> Path:
        return self._files / path.lstrip("/")


def _start(base: images.Base) -> Stage:
    if base.is_stand_in:
        return Stage(base, base.workdir, "root", dict(base.env), entrypoint=[])
    return Stage(base, base.workdir, "")


def _words(instruction: Instruction, variables: dict[str, str]) -> list[str]:
    text = instruction.without_documents() if instruction.documents else instruction.rest
    if words := expansion.words(text, variables):
        return words
    raise _unreadable(instruction)


def _pairs(instruction: Instruction, variables: dict[str, str]) -> dict[str, str]:
    words = _words(instruction, variables)
    name, *value = instruction.rest.split(None, 1)
    if "=" not in name:
        return {words[0]: expansion.word("".join(value), variables)}
    if not all("=" in word for word in words):
        raise _unreadable(instruction)
    return dict(word.split("=", 1) for word in words)


def _argv(stage: Stage, instruction: Instruction) -> list[str]:
    listed = instruction.as_list()
    return [*stage.shell, instruction.rest] if listed is None else listed


def _unreadable(instruction: Instruction) -> InputError:
    return InputError(f"the Dockerfile's line `{instruction}` can't be read")
