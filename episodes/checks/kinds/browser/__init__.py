"""The `browser` check: opens the agent's page in Chromium, inside the jail.
`probe.mjs` takes the measurements; this module starts it and turns its signed verdict into results."""

import hmac
import json
import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple, NotRequired, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from episodes.checks.case import Case, result
from episodes.records.check_result import CheckResult, Screenshot
from episodes.workspace.environment_factory import single_jail
from episodes.workspace.jail import RUNNER, Jail, limits_of
from sandbox.host_setup import CHROMIUMS
from sandbox.output import Tail
from sandbox.scratch import read_back
from versions.config.check_spec import JailedKeys
from versions.config.values import Argv, Milliseconds, RelativePath, checked_relative_path
from versions.errors import HostError
from versions.files import tree
from versions.files.objects import Json, Objects
from versions.model.manifest import FrozenCheck, FrozenTask

_PLAYWRIGHT, _VERDICT = f"{RUNNER}/playwright", "/run/verdict"
_MAX_FILE_BYTES = 32 << 20
_SERVE_TIME_MS = 60_000
_SERVING = "Chromium is up. Starting the server."  # printed, as the server could delete a file
_INSTALL = "run `runner doctor --fix`, or, if the task has its own root file system, add chromium and libatomic1 to its `debian` packages"
_RAISE_LIMITS = (
    "give the task at least 1GiB of `memory`, 256 `processes`, 64MiB of `disk` and 30s of `check_time`"
)


Expectation = Literal[
    "self_contained", "visible_content", "animates", "toggle", "no_overflow", "frame_rate", "no_errors", "no_requests"
]  # fmt: skip


class Keys(JailedKeys):
    NEEDS_ONE_OF = ("expect", "script")

    serve: Argv | None = None
    port: int | None = Field(None, ge=1024, le=65535)
    serve_time: Milliseconds | None = None
    page: str = "index.html"
    expect: list[Expectation] = []
    script: RelativePath | None = None
    min_fps: int = Field(20, ge=1, le=60)

    def hidden_files(self) -> dict[str, str]:
        return {"script": self.script} if self.script else {}

    @field_validator("page")
    @classmethod
    def _file_or_address(cls, page: str, info: ValidationInfo) -> str:
        if not info.data.get("serve"):
            return checked_relative_path(page)
        if "://" in page.partition("?")[0]:
            raise ValueError('should be a path on the server, such as "/login"')
        return f"/{page.removeprefix('/')}"

    @model_validator(mode="after")
    def _server_is_whole(self) -> Self:
        if self.serve and not self.port:
            raise ValueError("`serve` needs `port`, on which the server will listen")
        if not self.serve and (self.port or self.serve_time):
            raise ValueError("`port` and `serve_time` go with `serve`, the command that starts the server")
        return self

    def frozen(self, number: int) -> FrozenCheck:
        if self.serve and "page" not in self.model_fields_set:
            return self.model_copy(update={"page": "/"}).frozen(number)
        return super().frozen(number)


class BrowserCheck(FrozenCheck):
    page: str
    expect: list[str]
    script: str | None  # a path in hidden/
    min_fps: int
    serve: NotRequired[list[str]]  # with it, `page` is a path on the server
    port: NotRequired[int]
    serve_time: NotRequired[int]  # milliseconds


class _Probe(NamedTuple):
    argv: list[str]
    folder: Path  # that it reports into
    key: bytes  # with which it signs its verdict

    def verdict(self) -> Json:
        signature, _, text = _read(self.folder / "verdict").partition(b"\n")
        is_signed = hmac.compare_digest(signature, hmac.new(self.key, text, "sha256").hexdigest().encode())
        return dict(json.loads(text)) if is_signed else {}


def grade(check: BrowserCheck, case: Case) -> list[CheckResult]:
    wanted = [*dict.fromkeys(check["expect"]), *(["script"] if check["script"] else [])]
    script = check["script"] and f"{case.assignment['hidden_at']}/{check['script']}"
    job: Json = {"page": check["page"], "wanted": wanted, "script": script, "min_fps": check["min_fps"]}
    if "serve" in check:
        job["server"] = {
            "argv": check["serve"],
            "port": check["port"],
            "within_ms": check.get("serve_time", _SERVE_TIME_MS),
            "announcement": _SERVING,
        }
    with case.jail(check) as jail:
        probe = _install_probe(jail, job | {"root": case.assignment["workdir"]})
        ran = case.run(jail, check, probe.argv)
        verdict, printed = probe.verdict(), case.objects.text(ran["output_blob"] or "", 1500)
        # The probe reports before it touches the page or starts the server.
        if not (verdict or ran["timed_out"] or _SERVING in printed):
            raise _wont_start(ran["detail"], printed)
        results = [_result(check, case, name, verdict, ran) for name in wanted]
        if verdict.get("browser"):
            results[0] |= {
                "captures": _screenshots(case.objects, probe.folder),
                "browser": verdict["browser"],
                "fonts_blob": case.objects.put(_read(probe.folder / "fonts.txt")),
            }
    results[0]["wall_ms"] = ran["wall_ms"]
    return results


def _result(check: BrowserCheck, case: Case, name: str, verdict: Json, ran: CheckResult) -> CheckResult:
    """Returns what the probe found for one expectation, or why it never got that far."""
    unfinished = verdict.get("stopped") or {
        "detail": f"the browser {ran['detail'] or 'stopped early'}",
        "timed_out": ran["timed_out"],
    }
    found = verdict.get("found", {}).get(name, unfinished)
    several = sum(other["kind"] == "browser" for other in case.assignment["checks"]) > 1
    one = result(check, found.get("passed", False), found["detail"], found.get("timed_out", False))
    one |= {"name": f"{check['name']}: {name}" if several else name, "page": check["page"]}
    output = found.get("output") or ""
    if not one["passed"] and (printed := verdict.get("server_output")):
        # What was found comes last, since the end is what a reader is shown.
        output = f"The server printed:\n{printed}" + (f"\nThe check found:\n{output}" if output else "")
    if "exit_code" in found:  # the server's; with it, one that can't start for the solution either is noticed
        one["exit_code"] = found["exit_code"]
    if output:
        one["output_blob"] = case.objects.put(output.encode(errors="replace"))
    elif found is unfinished:
        one["output_blob"] = ran["output_blob"]
    return one


def preflight(objects: Objects, task: FrozenTask) -> None:
    """Renders an empty page under the task's limits, so that too low a limit isn't blamed on an agent."""
    with single_jail(objects, task) as jail:
        jail.load_workspace(tree.EMPTY)
        probe = _install_probe(jail, {"trial": True})
        ran = jail.run(probe.argv, limits_of(task["limits"], "check_time_ms"), output := Tail(1500))
        if (ran.ended, ran.exit_code) != ("exited", 0) or ran.usage.oom_kills or not probe.verdict():
            raise _wont_start(f"it ended as {ran.ended} with code {ran.exit_code}", output.text)


def _wont_start(how: str, output: str) -> HostError:
    if "Chromium is missing" in output:
        return HostError(f"a `browser` check needs Chromium, and the jail has no {CHROMIUMS[0]}", _INSTALL)
    fix = _INSTALL if "error while loading shared libraries" in output else _RAISE_LIMITS
    return HostError(f"Chromium could not start in the jail; {how}:\n{output.strip()}".rstrip(":\n"), fix)


def _install_probe(jail: Jail, job: Mapping[str, object]) -> _Probe:
    spec = find_spec("playwright")
    driver = Path(spec.origin).parent / "driver" if spec and spec.origin else None
    if not (driver and (driver / "node").is_file()):
        raise HostError("a `browser` check needs Playwright's driver", "reinstall the `playwright` package")
    jail.mount_folder(driver, _PLAYWRIGHT)
    for source in Path(__file__).parent.glob("*.mjs"):
        jail.add_file(f"probe/{source.name}", source.read_bytes())
    job = {**job, "chromiums": CHROMIUMS, "playwright": f"{_PLAYWRIGHT}/package", "out": _VERDICT}
    argv = [f"{_PLAYWRIGHT}/node", f"{RUNNER}/probe/probe.mjs", json.dumps(job)]
    probe = _Probe(argv, jail.scratch.folder(_VERDICT, writable=True), os.urandom(32))
    (probe.folder / "key").write_bytes(probe.key)
    return probe


def _read(path: Path) -> bytes:
    return read_back(path.parent, path.name, _MAX_FILE_BYTES) or b""


def _screenshots(objects: Objects, folder: Path) -> list[Screenshot]:
    images = {name: _read(folder / f"{name}.png") for name in ("desktop", "phone")}
    return [{"name": name, "image_blob": objects.put(png)} for name, png in images.items() if png]
