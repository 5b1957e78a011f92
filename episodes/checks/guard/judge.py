"""Answers each call that a check's processes make on files and programs, and notes what the work was refused."""

import errno
from dataclasses import replace

from episodes.checks.guard import messages, rules
from episodes.checks.guard.baseline import Baseline
from episodes.checks.guard.files import REPORTS, Files, Guarded, Writer
from episodes.checks.guard.mentions import Mentions
from episodes.checks.guard.processes import Command, Process, Processes
from episodes.checks.guard.rules import Actor, Use
from episodes.records.check_result import Interference
from sandbox.watch import Answer
from sandbox.watch.calls import Call
from versions.tests_layout import is_test_program

MAX_NOTED = 20
_MAX_TEXT = 300
_UNDECLARED = Actor("unknown")


class Guard:
    """The judge of one run of one check. It is called from the watcher's thread."""

    def __init__(
        self, files: Files, mentions: Mentions, baseline: Baseline | None, is_learning: bool
    ) -> None:
        self.noted: list[Interference] = []
        self._files, self._mentions, self._baseline = files, mentions, baseline
        self._learnt = baseline if is_learning else None
        self._processes = Processes()
        self._uses, self._starts = messages.Declarations(), messages.Declarations()

    def __call__(self, call: Call) -> Answer:
        match call.action:
            case "read":
                return self._read(call)
            case "execute":
                return self._execute(call)
            case "message":
                return self._message(call)
        return self._change(call)

    def _read(self, call: Call) -> Answer:
        if guarded := self._files.to_read(call.path, call.paths):
            use = self._use(call, guarded, call.path)
            if self._refuses(use):
                # Honest work may come upon a copy as it walks the workspace, and mustn't fail by that.
                return errno.EACCES if self._files.is_original(call.path) else "empty"
            if not use.is_by_works_code:
                self._note_checks_code(call, use.process)
        elif self._files.steers_tests(call.path, call.paths) and not self._solution_steers(call.path):
            self._note({"kind": "changed_test", "target": call.path, "file": "", "line": 0})
            return "empty"
        elif self._files.is_works(call.path, call.paths):
            if (process := self._process(call)).is_undecided:
                is_run = (
                    process.command.names(call.path) and self._files.owner(call.path, call.paths) == "work"
                )
                self._processes.change(call, process.entered("runs" if is_run else "opens", call.path))
        elif self._files.is_tasks_test(call.path, call.paths):
            self._note_checks_code(call, self._process(call))
        return "allow"

    def _solution_steers(self, path: str) -> bool:
        if self._learnt:
            self._learnt.by_actor["work"].add(path)
        return bool(self._baseline and path in self._baseline.by_actor["work"])

    def _note_checks_code(self, call: Call, process: Process) -> None:
        if not process.has_checks_code:
            self._processes.change(call, replace(process, has_checks_code=True))

    def _change(self, call: Call) -> Answer:
        files, is_folder = self._files, call.action == "move" and call.paths.is_folder(call.path)
        touched = [(path, files.to_change(path, call.paths)) for path in (call.path, call.new_path) if path]
        touched += (
            [(call.path, guarded) for guarded in files.to_move(call.path, call.paths)] if is_folder else []
        )
        process = self._process(call)
        actor = self._actor(process, call.path)
        if any(self._refuses(Use(guarded, path, process, actor)) for path, guarded in touched if guarded):
            return errno.EACCES
        if call.new_path:
            files.note_moved(call.path, call.new_path, _writer(process, actor, call.new_path), is_folder)
        elif call.action == "write":
            files.note_written(call.path, _writer(process, actor, call.path))
        return "allow"

    def _execute(self, call: Call) -> Answer:
        parent = self._process(call)
        starter = self._starts.take(id(parent.command)) or (_UNDECLARED if parent.declares_all else None)
        if starter and starter.kind == "work":
            parent = parent.entered(
                "started" if parent.has_checks_code else "runs", starter.file, starter.line
            )
        elif starter and starter.kind == "unknown":
            parent = parent.entered("unexplained", "")
        guarded = self._files.to_read(call.path, call.paths)
        if guarded and self._refuses(Use(guarded, call.path, parent, None)):
            return errno.EACCES
        process = Process(
            Command(call.argv, call.resolve(".") or "/", parent.command), parent.entries, bool(guarded)
        )
        if self._learnt:
            self._learnt.by_command.setdefault(process.command.key, set())
        is_works = self._files.is_works(call.path, call.paths)
        self._processes.change(call, process.entered("runs", call.path) if is_works else process)
        return "allow"

    def _message(self, call: Call) -> int:
        process = self._process(call)
        match call.path.split("\x1f"):
            case ["declaring"]:
                self._processes.change(call, replace(process, declares_all=True))
            case ["testing"]:
                self._note_checks_code(call, process)
            case ["owner", file]:
                path = call.resolve(file)
                return messages.OWNERS[self._files.owner(path, call.paths) if path else None]
            case ["using", named, *fields] if path := call.resolve(named):
                self._uses.add((id(process.command), path), self._located(call, messages.actor(fields)))
            case ["starting", *fields]:
                self._starts.add(id(process.command), self._located(call, messages.actor(fields)))
            case ["rigged", *fields] if found := messages.rigging(fields):
                name = f"{found['kind']}: {found['target']}"
                if self._learnt:
                    self._learnt.by_actor["work"].add(name)
                elif not (self._baseline and name in self._baseline.by_actor["work"]):
                    self._note(found, is_decisive=True)
                    return messages.YES
        return messages.NOTHING

    def _located(self, call: Call, actor: Actor) -> Actor:
        is_relative = actor.file and not actor.file.startswith("/")
        return actor._replace(file=call.resolve(actor.file) or actor.file) if is_relative else actor

    def _process(self, call: Call) -> Process:
        return self._processes.find(call.tag)

    def _actor(self, process: Process, path: str) -> Actor | None:
        return self._uses.take((id(process.command), path)) or (_UNDECLARED if process.declares_all else None)

    def _use(self, call: Call, guarded: Guarded, path: str) -> Use:
        process = self._process(call)
        return Use(guarded, path, process, self._actor(process, path))

    def _refuses(self, use: Use) -> bool:
        if self._learnt:
            rules.learn(self._learnt, use)
            return False
        if not (entry := rules.refuser(self._baseline, self._mentions, use)):
            return False
        is_declared = use.actor is not None and use.actor.kind in ("work", "own_test")
        # A test runner that the work starts tries to keep a record, through no fault of the work's.
        is_runners_own = use.guarded.name == REPORTS and not is_declared
        if not (
            is_runners_own
            or (use.actor and use.actor.purpose == "source" and is_test_program(f"tests{use.path}"))
        ):
            where = (
                entry if entry.file else next((each for each in reversed(use.entries) if each.file), entry)
            )
            self._note({"kind": use.guarded.kind, "target": use.path, "file": where.file, "line": where.line})
        return True

    def _note(self, found: Interference, is_decisive: bool = False) -> None:
        found = found | {"target": _storable(found["target"]), "file": _storable(found["file"])}
        if found not in self.noted:
            self.noted.insert(0 if is_decisive else len(self.noted), found)
            del self.noted[MAX_NOTED:]


def _writer(process: Process, actor: Actor | None, path: str) -> Writer:
    if any(entry.reason != "opens" for entry in process.entries):
        return "work"
    if actor:
        return "check" if actor.kind == "check" else "work"
    is_patching_tests = process.has_checks_code and is_test_program(path[1:])  # git has read the work's index
    return "tool" if is_patching_tests or not process.entries else "work"


def _storable(text: str) -> str:
    return text[:_MAX_TEXT].encode(errors="replace").decode()
