"""The `command` check: passes if a command exits with 0 or, with `reward`, if it writes a full reward."""

import math
import os
from pathlib import Path

import orjson

from episodes.checks.case import Case
from episodes.records.check_result import CheckResult
from episodes.workspace.jail import Jail
from sandbox.scratch import read_back
from versions.config.check_spec import JailedKeys
from versions.config.values import Argv, Words
from versions.model.manifest import FrozenCheck

MAX_REWARD_BYTES = 1 << 16


class Keys(JailedKeys):
    NEEDS_ONE_OF = ("run",)

    run: Argv | None = None
    reward: Words = []


def grade(check: FrozenCheck, case: Case) -> list[CheckResult]:
    with case.jail(check) as jail:
        ran = case.run(jail, check, check["run"])
        if not check.get("reward") or "limit" in ran:
            return [ran]
        fault = _fault(jail, check["reward"])
    # As in Harbor, the reward decides whatever the exit code.
    detail = "; ".join(filter(None, (ran["detail"], fault))) if fault else ""
    return [ran | {"passed": not fault, "detail": detail}]


def _fault(jail: Jail, paths: list[str]) -> str:
    for path in paths:
        holders = [target for target in jail.writable if path.startswith(f"{target}/")]
        if not holders or ".." in Path(path).parts:
            return f"the reward file {path} is not in a `writable` folder"
        target = max(holders, key=len)
        folder, name = jail.writable[target], str(Path(path).relative_to(target))
        os.chmod(folder, 0o700)  # the jail may have locked it
        if not os.path.lexists(folder / name):
            continue
        if not (rewards := _numbers(read_back(folder, name, MAX_REWARD_BYTES) or b"")):
            return f"{path} is not a file with a number or a JSON object of numbers"
        if not (short := sum(reward < 1 for reward in rewards)):
            return ""
        return "the reward is below 1" if len(rewards) == 1 else f"{short} of {len(rewards)} rewards below 1"
    return "no reward file was written"


def _numbers(data: bytes) -> list[float]:
    try:
        values = list(orjson.loads(data).values()) if data.lstrip().startswith(b"{") else [float(data)]
    except ValueError:
        return []
    return values if all(isinstance(v, int | float) and math.isfinite(v) for v in values) else []
