"""Groups an episode's failed runs by cause, for `runner failures` and the viewer alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypedDict

from episodes.exchange.publish.audience import Audience
from episodes.records import labels
from episodes.store import Store, listing
from episodes.views.failures import wording
from episodes.views.failures.causes import Cause, cause_of

MAX_VARIANTS = 10
# One mistake, as different languages name it.
_SYNONYMS = {
    "ReferenceError": "NameError",
    **dict.fromkeys(("MODULE_NOT_FOUND", "ERR_MODULE_NOT_FOUND"), "ModuleNotFoundError"),
}


class Example(TypedDict):
    run: str
    task: str
    check: str | None
    test: str | None
    place: str | None
    text: str


class Variant(TypedDict):
    message: str
    count: int


class Group(TypedDict):
    cause: str
    count: int
    arms: dict[str, int]  # this and `tasks` have the largest first
    tasks: dict[str, int]
    variants: list[Variant]
    example: Example
    runs: list[str]


class Failures(TypedDict):
    episode: str
    failed: int  # scored runs that didn't pass
    grouped: int  # fewer than `failed` only under a limit
    unscored: int  # these are nobody's failures, so no group has them
    withheld: int  # runs with an output that this audience may not see, and no cause is drawn from
    groups: list[Group]


class _Failure(NamedTuple):
    run: str
    task: str
    arm: str
    cause: Cause


def failures(store: Store, episode: str, audience: Audience, limit: int = -1) -> Failures:
    """Returns the groups, largest first. With a `limit`, only that many of the newest failures are read."""
    selection = listing.Selection({"episode": episode, "outcome": "not_pass"})
    found, withheld = [], 0
    for whole in listing.select(store, selection, limit):
        run = audience.run(store.objects, whole)
        withheld += any(check.get("withheld") and not check["passed"] for check in run["checks"])
        found.append(_Failure(run["run"], run["task"], labels.arm(run), cause_of(store.objects, run)))
    groups = [_group(cause, members) for cause, members in _by_cause(found[::-1]).items()]
    return {
        "episode": episode,
        "failed": listing.count(store, selection),
        "grouped": len(found),
        "unscored": listing.count(store, listing.Selection({"episode": episode, "outcome": "unscored"})),
        "withheld": withheld,
        "groups": sorted(groups, key=lambda group: (-group["count"], group["cause"])),
    }


def _by_cause(found: list[_Failure]) -> dict[str, list[_Failure]]:
    said = defaultdict[str, set[str]](set)
    for failure in found:
        said[failure.cause.title].add(failure.cause.says)
    templates = {title: wording.templates(messages) for title, messages in said.items()}
    groups = defaultdict[tuple[str, bool, str], list[_Failure]](list)
    for failure in found:
        title, says = failure.cause.title, templates[failure.cause.title][failure.cause.says]
        key = _SYNONYMS.get(title, title), failure.cause.in_tests, says if wording.has_words(says) else ""
        groups[key].append(failure)
    return {_name(members, in_tests, says): members for (_, in_tests, says), members in groups.items()}


def _name(members: list[_Failure], in_tests: bool, says: str) -> str:
    titles = " or ".join(_counted(each.cause.title for each in members))
    return f"{titles}{' in the tests' if in_tests else ''}{f': {says}' if says else ''}"


def _group(cause: str, members: list[_Failure]) -> Group:
    templates = wording.templates(each.cause.variant for each in members)
    variants = _counted(templates[each.cause.variant] for each in members)
    typical = max(
        members, key=lambda each: (bool(each.cause.excerpt), variants[templates[each.cause.variant]])
    )
    return {
        "cause": cause,
        "count": len(members),
        "arms": _counted(each.arm for each in members),
        "tasks": _counted(each.task for each in members),
        "variants": [
            Variant(message=message, count=count)
            for message, count in variants.items()
            if wording.has_words(message) and message not in cause
        ][:MAX_VARIANTS],
        "example": {
            "run": typical.run,
            "task": typical.task,
            "check": typical.cause.check,
            "test": typical.cause.test,
            "place": typical.cause.place or None,
            "text": typical.cause.excerpt,
        },
        "runs": [each.run for each in members],
    }


def _counted(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(sorted(names)).most_common())
