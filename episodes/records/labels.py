"""Short labels for arms, runs and revisions, shared by the command line and the viewer."""

from collections.abc import Sequence, Sized

from episodes.records import scoring
from episodes.records.check_result import CheckResult
from episodes.records.kinds import HarnessCheckout, Revision
from episodes.records.run import Grading, Judgement, Run
from versions.model.roster import Checkout
from versions.units import show_score


def arm_name(agent: str, condition: str, by_hand: bool) -> str:
    """Returns an arm's name. Work done by hand is an arm of its own, whatever name it was given."""
    name = f"{agent} (by hand)" if by_hand else agent
    return name if condition == "default" else f"{name}/{condition}"


def short_arm_name(agent: str, condition: str, agents: Sized, conditions: Sized) -> str:
    """Returns an arm's name in a report: its agent, its condition or both, whichever vary."""
    return agent if len(conditions) == 1 else condition if len(agents) == 1 else f"{agent}/{condition}"


def arm(run: Run) -> str:
    return arm_name(run["agent"], run["condition"], "by_hand" in run.get("flags", ()))


def checkout(state: Checkout | None) -> str:
    return f"{state['commit'][:8]}{' (dirty)' if state['dirty'] else ''}" if state else ""


def checkouts(states: Sequence[HarnessCheckout]) -> str:
    return ", ".join(f"{state['harness']} {checkout(state)}" for state in states)


def marks(run: Run, episode: str | None = None) -> list[str]:
    """Returns the tags to show beside a run in a list, which may be the list of one episode."""
    applies = {
        "reused": episode not in (None, run["episode"]),
        "voided": run["voided"],
        "unscored": run.get("scored") is False and not run["voided"],
        "corrected": run["revision"] and not run["voided"],
        "retry": run.get("retry_of"),
        "fork": run.get("fork"),
        "local_build": run.get("local_build"),
    }
    return [*(word for word in applies if applies[word]), *run.get("flags", [])]


def standing(judgement: Judgement) -> str:
    """Returns the outcome, or `void` or `unscored` where the outcome doesn't count."""
    if judgement["voided"]:
        return "void"
    return judgement["outcome"] if judgement["scored"] else "unscored"


def score(graded: Grading) -> str:
    """Returns a run's score, or "" if it says no more than the outcome."""
    number = scoring.score_of(graded)
    return (
        show_score(number, exact=True) if scoring.says_more(number, graded.get("outcome") == "pass") else ""
    )


def reward(check: CheckResult) -> str:
    """Returns a check's reward, or "" if it says no more than its verdict."""
    number = check.get("reward")
    return (
        f"reward {show_score(number, exact=True)}"
        if number is not None and scoring.says_more(number, check["passed"])
        else ""
    )


def result(graded: Grading) -> str:
    """Returns the outcome and any score, as in "partial 0.5"."""
    return f"{graded['outcome']} {score(graded)}".rstrip()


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
    moved = f"{revision['action']}: {' → '.join(words)}" if len(words) > 1 else revision["action"]
    return f"{moved}; {scores}" if (scores := score_change(revision)) else moved


def score_change(revision: Revision) -> str:
    """Returns how a revision moved a score, or "" if the outcomes say it all."""
    sides = revision["before"], revision["after"]
    before, after = (show_score(scoring.score_of(side), exact=True) for side in sides)
    return f"score {before} → {after}" if before != after and any(map(score, sides)) else ""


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
