"""`Finding`: one flaw that the audit found in a task."""

from typing import Literal, TypedDict

_MAX_LINES = 20

type Kind = Literal["weak_tests", "unstated_name", "leaked_solution"]


class Finding(TypedDict):
    task: str
    kind: Kind
    id: str  # for `accept` in task.toml
    detail: str
    evidence: str
    remedy: str


def finding(task: str, kind: Kind, subject: str, detail: str, evidence: str, remedy: str) -> Finding:
    lines = evidence.splitlines()
    shown = [line[:200] for line in lines[:_MAX_LINES]] + ["…"] * (len(lines) > _MAX_LINES)
    return {
        "task": task,
        "kind": kind,
        "id": f"{kind}:{subject}",
        "detail": detail,
        "evidence": "\n".join(shown),
        "remedy": remedy,
    }
