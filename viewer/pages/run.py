"""A run: its outcome, checks, timeline and transcript."""

from collections import deque
from itertools import islice
from typing import TypedDict

from flask import Response, abort, request

from episodes.exchange import published
from episodes.records.check_result import CheckResult, ListedTest, Screenshot
from episodes.records.run import Run
from episodes.store import amendments, find
from episodes.transcript import read, requests
from episodes.transcript.events import Event
from versions.objects import Objects
from viewer import work
from viewer.site import Page, manifest_of, number, page, pages, site, visible
from viewer.timeline import lay_out

PER_PAGE = 100  # events
MAX_BARS = 1000  # on the run's own page
SENT_PER_PAGE, SENT_WITH_THE_RUN = 20, 4  # groups of like requests
EXCERPT = 8000  # bytes of a check's output, or characters of an event


def found(reference: str) -> Run:
    return visible(find.run(site().store, reference))


def tail(objects: Objects, blob: str | None) -> dict[str, object]:
    size = objects.size(blob) if blob else 0
    return {
        "text": objects.text(blob, EXCERPT, max(size - EXCERPT, 0)) if blob else "",
        "cut": size > EXCERPT,
        "size": size,
    }


class Excerpt(TypedDict):
    """One page of a transcript, as variables for its template."""

    events: list[tuple[int, Event]]  # each with its number
    more: bool
    page: int
    q: str
    live: bool
    per_page: int
    excerpt: int


def _transcript(run: Run, transcript: read.Transcript) -> Excerpt:
    current, query = number("page"), request.args.get("q", "").strip()
    live = "ended" not in run and site().store.is_running(run["episode"]) and not site().static
    numbered = (
        pair for pair in enumerate(transcript.events(), 1) if not query or _has(pair[1], query.casefold())
    )
    if live and "page" not in request.args:
        events = list(deque(numbered, PER_PAGE))
    else:
        events = list(islice(numbered, (current - 1) * PER_PAGE, current * PER_PAGE + 1))
    return {
        "events": events[:PER_PAGE],
        "more": len(events) > PER_PAGE,
        "page": current,
        "q": query,
        "live": live,
        "per_page": PER_PAGE,
        "excerpt": EXCERPT,
    }


def _has(event: Event, query: str) -> bool:
    return any(
        query in text.casefold()
        for text in (event.text, event.commentary, event.reasoning, event.brief_arguments, event.name)
    )


def _bars(transcript: read.Transcript) -> list[tuple[int, Event]]:
    if not transcript.conversation:
        return []
    timed = ((n, e) for n, e in enumerate(transcript.events(), 1) if e.kind != "output")
    return [
        (n, e)
        for n, e in islice(timed, len(transcript.conversation))
        if e.kind in ("model", "compaction", "tool", "agent", "error") and e.name != "harness"
    ]


def facts(run: Run) -> dict[str, object]:
    """Returns what both the run's page and the comparison show."""
    store, objects = site().store, site().store.objects
    task = manifest_of(run["version"])["tasks"][run["task"]]
    return {
        "run": run,
        "doc": published.summary(objects, run),
        "label": find.label(find.version(store, run["version"])),
        "task": task,
        "prompt": objects.text(task["prompt_blob"], 200_000) if task.get("prompt_blob") else None,
        "checks": [
            {**check, "output": tail(objects, check.get("output_blob")), "tests": _tests(objects, check)}
            for check in run.get("checks", [])
        ],
        "captures": captures(run),
    }


def _tests(objects: Objects, check: CheckResult) -> list[ListedTest]:
    tests: list[ListedTest] = objects.get_json(name) if (name := check.get("tests_doc")) else []
    return sorted(tests, key=lambda test: test["status"] != "failed")


def _outputs(run: Run) -> dict[str, str | None]:
    return {
        "stdout": run.get("stdout_blob"),
        "stderr": run.get("stderr_blob"),
        "answer": run.get("answer_blob"),
    }


@page("/runs/<reference>", "run.html")
def run(reference: str) -> Page:
    store, shown = site().store, found(reference)
    transcript = read.of(store.objects, shown)
    bars = _bars(transcript)
    context = {**facts(shown), **work.facts(shown), **_transcript(shown, transcript)}
    sent = requests.of(store.objects, shown) if site().audience.sees_requests else []
    context |= {
        "requests": sent[:SENT_WITH_THE_RUN],
        "more_requests": len(sent[SENT_WITH_THE_RUN:]),
        "timeline": lay_out(bars, shown.get("wall_ms")) if len(bars) <= MAX_BARS else None,
        "bars": len(bars),
        "grading": shown["state"] != "graded" and store.is_running(shown["episode"]) and not site().static,
        "revisions": amendments.revisions_of(store, shown["run"]),
        "ratings": amendments.ratings_of(store, shown["run"]),
        "printed": {
            name: store.objects.size(blob)
            for name, blob in _outputs(shown).items()
            if blob and name != "answer"
        },
    }
    return Page(lambda: published.detailed(store, shown), context)


@page("/runs/<reference>/transcript", "transcript.html")
def transcript(reference: str) -> Page:
    shown = found(reference)
    context = _transcript(shown, read.of(site().store.objects, shown))
    return Page(
        lambda: {"events": [event for _, event in context["events"]], "more": context["more"]},
        {**context, "run": shown},
    )


@page("/runs/<reference>/requests", "requests.html")
def sent_requests(reference: str) -> Page:
    if not site().audience.sees_requests:
        abort(403, "Only the store's owner sees what a model was sent.")
    shown, current = found(reference), number("page")
    sent = requests.of(site().store.objects, shown)
    context = {
        "run": shown,
        "requests": sent[(current - 1) * SENT_PER_PAGE : current * SENT_PER_PAGE],
        "page": current,
        "more": current * SENT_PER_PAGE < len(sent),
    }
    return Page(lambda: {"requests": sent}, context)


@page("/runs/<reference>/timeline", "timeline.html")
def timeline(reference: str) -> Page:
    shown = found(reference)
    bars = _bars(read.of(site().store.objects, shown))
    spans = (
        {key: getattr(e, key) for key in ("kind", "name", "thread", "start_ms", "duration_ms")}
        for _, e in bars
    )
    return Page(
        lambda: list(spans),
        {"run": shown, "timeline": lay_out(bars, shown.get("wall_ms")), "per_page": PER_PAGE},
    )


@pages.get("/runs/<reference>/events/<int(min=1, max=1000000000):position>.txt")
def whole_event(reference: str, position: int) -> Response:
    event = next(
        islice(read.of(site().store.objects, found(reference)).events(), position - 1, None), None
    ) or abort(404)
    return Response(
        "\n\n".join(filter(None, (event.reasoning, event.commentary, event.brief_arguments, event.text))),
        mimetype="text/plain",
    )


def raw(blob: str | None, mimetype: str = "text/plain") -> Response:
    """Serves an agent's bytes, so that a browser never takes them for a page."""
    return Response(
        site().store.objects.stream(blob or abort(404)),
        mimetype=mimetype,
        headers={"Content-Security-Policy": "sandbox; default-src 'none'"},
    )


@pages.get("/runs/<reference>/<any(stdout, stderr, answer):name>.txt")
def output(reference: str, name: str) -> Response:
    return raw(_outputs(found(reference))[name])


@pages.get("/runs/<reference>/checks/<int:position>.txt")
def check_output(reference: str, position: int) -> Response:
    checks = found(reference).get("checks", [])
    return raw(checks[position].get("output_blob") if position < len(checks) else None)


def captures(run: Run) -> list[Screenshot]:
    return [capture for check in run.get("checks", []) for capture in check.get("captures", [])]


@pages.get("/runs/<reference>/captures/<int:position>.png")
def capture(reference: str, position: int) -> Response:
    images = captures(found(reference))
    return raw(images[position]["image_blob"] if position < len(images) else None, "image/png")
