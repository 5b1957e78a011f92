"""Short labels for arms, runs and revisions, shared by the command line and the viewer."""

from collections.abc import Sized

from episodes.records.kinds import Revision
from episodes.records.run import Judgement, Run


def arm_name(agent: str, condition: str, by_hand: bool) -> str:
    """Returns an arm's name. Work done by hand is an arm of its own, whatever name it was given."""
    name = f"{agent} (by hand)" if by_hand else agent
    return name if condition == "default" else f"{name}/{condition}"


def short_arm_name(agent: str, condition: str, agents: Sized, conditions: Sized) -> str:
    """Returns an arm's name in a report: its agent, its condition or both, whichever vary."""
    return agent if len(conditions) == 1 else condition if len(agents) == 1 else f"{agent}/{condition}"


def arm(run: Run) -> str:
    return arm_name(run["agent"], run["condition"], "by_hand" in run.get("flags", ()))


def marks(run: Run, episode: str | None = None) -> list[str]:
    """Returns the tags to show beside a run in a list, which may be the list of one episode."""
    applies = {
        "reused": episode not in (None, run["episode"]),
        "voided": run["voided"],
        "unscored": run.get("scored") is False and not run["voided"],
        "corrected": run["revision"] and not run["voided"],
        "retry": run.get("retry_of"),
        "local_build": run.get("local_build"),
    }
    return [*(word for word in applies if applies[word]), *run.get("flags", [])]


def standing(judgement: Judgement) -> str:
    """Returns the outcome, or `void` or `unscored` where the outcome doesn't count."""
    if judgement["voided"]:
        return "void"
    return judgement["outcome"] if judgement["scored"] else "unscored"


def transition(revision: Revision) -> list[str]:
    """Returns how a run stood before a revision and after it, or one word if that is the same.

    A new outcome that doesn't count reads "void (fail)", "void (pass)".
    """
    before, after = revision["before"], revision["after"]
    if standing(before) != standing(after):
        return [standing(before), standing(after)]
    if before["outcome"] != after["outcome"]:
        return [f"{standing(side)} ({side['outcome']})" for side in (before, after)]
    return [standing(after)]


def summary(revision: Revision) -> str:
    words = transition(revision)
    return f"{revision['action']}: {' → '.join(words)}" if len(words) > 1 else revision["action"]


def requests(numbers: list[int]) -> str:
    """Names requests by their rising numbers, as in "Requests 1–3, 5"."""
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][-1] == number - 1:
            spans[-1][1:] = [number]
        else:
            spans.append([number])
    named = ", ".join("–".join(map(str, span)) for span in spans)
    return f"Request{'s' if len(numbers) > 1 else ''} {named}"
