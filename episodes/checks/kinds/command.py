"""The `command` check: passes if a command exits with 0 or, with `reward`, if it writes a high enough number."""

import json
import os
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field, field_serializer, model_validator

from episodes.checks.case import Case
from episodes.records import scoring
from episodes.records.check_result import CheckResult
from episodes.workspace.jail import Jail
from sandbox.scratch import read_back
from versions import units
from versions.config.check_spec import JailedKeys
from versions.config.values import Argv, Words
from versions.model.manifest import FrozenCheck, pass_mark

MAX_REWARD_BYTES = 1 << 16


class Keys(JailedKeys):
    NEEDS_ONE_OF = ("run",)

    run: Argv | None = None
    reward: Words = []
    pass_at: float = Field(1, ge=-scoring.LARGEST, le=scoring.LARGEST)

    @model_validator(mode="after")
    def _has_a_reward(self) -> Self:
        if "pass_at" in self.model_fields_set and not self.reward:
            raise ValueError("takes `pass_at` only with `reward`")
        return self

    @field_serializer("pass_at")
    def _as_text(self, pass_at: float) -> str | None:
        return None if pass_at == 1 else units.decimal(pass_at)


class Reward(NamedTuple):
    number: float
    others: dict[str, float]


class NoReward(Exception):
    """The check left no number. The message says why, and never quotes the file."""


def grade(check: FrozenCheck, case: Case) -> list[CheckResult]:
    with case.jail(check) as jail:
        ran = case.run(jail, check, check["run"])
        if not check.get("reward") or "limit" in ran:
            return [ran]
        try:
            reward = _read(jail, check["reward"])
        except NoReward as error:
            return [ran | {"passed": False, "detail": "; ".join(filter(None, (ran["detail"], str(error))))}]
    # As in Harbor, the reward decides whatever the exit code.
    passed = reward.number >= pass_mark(check)
    short = f"the reward is below {units.show_score(pass_mark(check), exact=True)}"
    detail = "" if passed else "; ".join(filter(None, (ran["detail"], short)))
    if reward.others:
        ran["scores_doc"] = case.objects.put_json(list(reward.others.items()))
    return [ran | {"passed": passed, "detail": detail, "reward": reward.number}]


def _read(jail: Jail, paths: list[str]) -> Reward:
    for path in paths:
        holders = [target for target in jail.writable if path.startswith(f"{target}/")]
        if not holders or ".." in Path(path).parts:
            raise NoReward(f"the reward file {path} is not in a `writable` folder")
        target = max(holders, key=len)
        folder, name = jail.writable[target], str(Path(path).relative_to(target))
        os.chmod(folder, 0o700)  # the jail may have locked it
        if os.path.lexists(folder / name):
            if reward := parse(read_back(folder, name, MAX_REWARD_BYTES) or b""):
                return reward
            raise NoReward(f"{path} is not a file with a number or a JSON object of numbers")
    raise NoReward("no reward file was written")


def parse(data: bytes) -> Reward | None:
    """Reads a number, or a JSON object in which `reward` decides. With no such key, the lowest number does."""
    try:
        text = data.decode("utf-8-sig").strip()
        values = json.loads(text) if text.startswith("{") else {"reward": float(text)}
    except (ValueError, RecursionError):
        return None
    numbers = {
        name.encode(errors="replace").decode(): float(value)
        for name, value in values.items()
        if isinstance(value, int | float) and abs(value) <= scoring.LARGEST
    }
    if "reward" in values:
        return Reward(numbers.pop("reward"), numbers) if "reward" in numbers else None
    return Reward(min(numbers.values()), numbers) if numbers and len(numbers) == len(values) else None
