"""Opens the build in Chromium, inside the jail. `probe.mjs` looks; this module furnishes and reports."""

import json
from importlib.util import find_spec
from pathlib import Path

from episodes.checks.case import Case, result
from episodes.workspace.room import RUNNER, Room, limits_of
from sandbox.output import Tail
from sandbox.scratch import read_back
from versions import tree
from versions.errors import HostError
from versions.objects import Json, Objects

CHROMIUM = "/usr/lib/chromium/chromium"  # the wrapper in /usr/bin wants /etc/chromium.d, which jails lack
_PLAYWRIGHT, _VERDICT = f"{RUNNER}/playwright", "/run/verdict"
_LARGEST = 32 << 20
_INSTALL = 'run `apt-get install chromium`, or, if the task has its own root file system, add "chromium" to its `debian` packages'
_ROOM = "give the task at least 1GiB of `memory`, 256 `processes`, 64MiB of `disk` and 30s of `check_time`"


def grade(check: Json, case: Case) -> list[Json]:
    wanted = [*dict.fromkeys(check["expect"]), *(["script"] if check["script"] else [])]
    script = check["script"] and f"{case.manifest['hidden_at']}/{check['script']}"
    job = {"page": check["page"], "wanted": wanted, "script": script, "min_fps": check["min_fps"]}
    with case.room(check) as room:
        argv, folder = _furnish(room, job | {"root": case.manifest["workdir"]})
        ran = case.run(room, check, argv)
        verdict = _verdict(folder)
        evidence = _evidence(case.objects, folder, verdict)
    if not (verdict or ran["timed_out"]):  # the probe reports before it touches the page
        raise _wont_start(ran["detail"], case.objects.text(ran["output_blob"], 1500))

    several = sum(other["kind"] == "browser" for other in case.manifest["checks"]) > 1
    unfinished = verdict.get("stopped") or {
        "detail": f"the browser {ran['detail'] or 'stopped early'}",
        "timed_out": ran["timed_out"],
    }
    results = []
    for name in wanted:
        found = verdict.get("found", {}).get(name, unfinished)
        one = result(
            check | {"name": f"{check['name']}: {name}" if several else name},
            found.get("passed", False),
            found["detail"],
            timed_out=found.get("timed_out", False),
            page=check["page"],
        )
        if found.get("output"):
            one["output_blob"] = case.objects.put(found["output"].encode(errors="replace"))
        elif found is unfinished:
            one["output_blob"] = ran["output_blob"]
        if found.get("broken"):
            one["flags"] = ["check_broken"]
        results.append(one)
    results[0] |= evidence | {"wall_ms": ran["wall_ms"]}
    return results


def preflight(objects: Objects, task: Json) -> None:
    """Draws an empty page under the task's own limits, so that too little room is not blamed on an agent."""
    with Room(objects, task) as room:
        room.lay(tree.EMPTY)
        argv, folder = _furnish(room, {"trial": True})
        ran = room.run(argv, limits_of(task["limits"], "check_time_ms"), output := Tail(1500))
        if (ran.ended, ran.exit_code) != ("exited", 0) or ran.usage.oom_kills or not _verdict(folder):
            raise _wont_start(f"it ended as {ran.ended} with code {ran.exit_code}", output.text)


def _wont_start(how: str, output: str) -> HostError:
    if f"{CHROMIUM} is missing" in output:
        return HostError(f"a `browser` check needs Chromium, and the jail has no {CHROMIUM}", _INSTALL)
    return HostError(f"Chromium could not start in the jail; {how}:\n{output.strip()}".rstrip(":\n"), _ROOM)


def _furnish(room: Room, job: Json) -> tuple[list[str], Path]:
    """The probe's command, and the folder that it reports into."""
    spec = find_spec("playwright")
    driver = Path(spec.origin).parent / "driver" if spec and spec.origin else None
    if not (driver and (driver / "node").is_file()):
        raise HostError("a `browser` check needs Playwright's driver", "reinstall the `playwright` package")
    room.share(driver, _PLAYWRIGHT)
    for source in Path(__file__).parent.glob("*.mjs"):
        room.give(f"probe/{source.name}", source.read_bytes())
    job = job | {"chromium": CHROMIUM, "playwright": f"{_PLAYWRIGHT}/package", "out": _VERDICT}
    argv = [f"{_PLAYWRIGHT}/node", f"{RUNNER}/probe/probe.mjs", json.dumps(job)]
    return argv, room.scratch.folder(_VERDICT, writable=True)


def _read(path: Path) -> bytes:
    return read_back(path.parent, path.name, _LARGEST) or b""


def _verdict(folder: Path) -> Json:
    try:
        return dict(json.loads(_read(folder / "verdict.json")))
    except (ValueError, TypeError):
        return {}


def _evidence(objects: Objects, folder: Path, verdict: Json) -> Json:
    if not verdict.get("browser"):
        return {}
    images = {name: _read(folder / f"{name}.png") for name in ("desktop", "phone")}
    return {
        "captures": [{"name": name, "image_blob": objects.put(png)} for name, png in images.items() if png],
        "browser": verdict["browser"],
        "fonts_blob": objects.put(_read(folder / "fonts.txt")),
    }
