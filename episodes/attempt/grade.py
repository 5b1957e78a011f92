"""Runs a task's checks on stored work and decides the outcome."""

import re

from episodes import checks
from episodes.checks.case import Case
from episodes.records import outcome
from episodes.workspace import changes
from versions.objects import Json, Objects


def grade(objects: Objects, manifest: Json, execution: Json) -> Json:
    if execution["ended"] in outcome.UNSCORED:
        return unscored(execution)
    case = Case(objects, manifest, execution["workspace_tree"], execution["answer_blob"])
    results = [
        _diagnosed(check, case, result)
        for check in manifest["checks"]
        for result in checks.of(check["kind"]).grade(check, case)
    ]
    unchanged = manifest["must_change"] and not any(
        changes.made(objects, manifest["start_tree"], case.workspace)
    )
    fake_pass = unchanged and outcome.decide(execution, results) == "pass"
    flags = {
        *execution["flags"],
        *case.flags,
        *(flag for result in results for flag in result.pop("flags", ())),
    }
    return {
        "outcome": outcome.decide(execution, results, fake_pass),
        "scored": True,
        "flags": sorted(flags | {"fake_pass"} if fake_pass else flags),
        "checks": results,
    }


def _diagnosed(check: Json, case: Case, result: Json) -> Json:
    """A check is broken only if it shows the same fault with nothing of the agent's in its jail."""
    if "run" not in check or not (sign := _sign(check, case, result)):
        return result
    untouched = Case(case.objects, case.manifest, case.manifest["start_tree"], case.objects.put(b""))
    if _sign(check, untouched, checks.of(check["kind"]).grade(check, untouched)[0]) != sign:
        return result
    return result | {"detail": f"the check is broken: {sign[0]}", "flags": ["check_broken"]}


def _sign(check: Json, case: Case, result: Json) -> tuple[str, str] | None:
    if result["passed"] or result["timed_out"] or not result.get("output_blob"):
        return None
    code, manifest = result.get("exit_code"), case.manifest
    if check["kind"] == "command" and not manifest["hidden_tree"] and code not in (126, 127):
        return None
    from episodes.checks import broken, reports

    output = reports.plain(case.output(result, 1 << 16).decode(errors="replace"))
    own_path = "PATH" in dict(manifest["env"]) or re.search(
        r"\bPATH=|\b(npm|yarn|pnpm)\b", case.command(check)
    )
    return broken.sign(output, code, manifest["hidden_at"], bool(own_path))


def unscored(execution: Json) -> Json:
    return {"outcome": "error", "scored": False, "flags": execution["flags"], "checks": []}
