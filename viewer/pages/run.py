"""A run: why it got its outcome, and then all else that is known of it."""

from collections.abc import Callable

from flask import Response, abort

from episodes.analysis.stats import entropy
from episodes.records.check_result import Screenshot
from episodes.records.run import Run
from episodes.store import amendments, find
from episodes.transcript import requests
from episodes.views import published
from viewer.components import changed_files, check_results, steps
from viewer.page_context import Page, manifest_of, number, page, pages, site, visible

MAX_BARS = 1000  # on the run's own page
SENT_PER_PAGE, SENT_WITH_THE_RUN = 20, 4  # groups of like requests


def found(reference: str) -> Run:
    return visible(find.run(site().store, reference))


def steady(reference: str, build: Callable[[Run], Page]) -> Page:
    """Builds a run's page, and builds it again if the run moved on meanwhile.

    Otherwise a run that ends at that moment would be shown with no output, or for good as cut off.
    """
    shown = found(reference)
    built = build(shown)
    if shown["state"] == "graded" or site().static:
        return built
    site().store.index.sync()
    return built if found(shown["run"])["state"] == shown["state"] else steady(shown["run"], build)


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
        "checks": check_results.describe_checks(run),
        "captures": captures(run),
    }


def _outputs(run: Run) -> dict[str, str | None]:
    return {
        "stdout": run.get("stdout_blob"),
        "stderr": run.get("stderr_blob"),
        "answer": run.get("answer_blob"),
    }


@page("/runs/<reference>", "run.html")
def run(reference: str) -> Page:
    return steady(reference, _whole)


def _whole(shown: Run) -> Page:
    store, some = site().store, steps.asked_for(shown)
    context = {**facts(shown), **changed_files.facts(shown), "steps": some}
    sent = requests.sent_requests(store.objects, shown) if site().audience.sees_requests else []
    context |= {
        "requests": sent[:SENT_WITH_THE_RUN],
        "more_requests": len(sent[SENT_WITH_THE_RUN:]),
        "stderr": check_results.last_words(shown),
        "max_bars": MAX_BARS,
        "entropy_labels": entropy.LABELS,
        "revisions": amendments.revisions_of(store, shown["run"]),
        "ratings": amendments.ratings_of(store, shown["run"]),
        "printed": {
            name: store.objects.size(blob)
            for name, blob in _outputs(shown).items()
            if blob and name != "answer"
        },
    }
    return Page(lambda: published.detailed(store, shown), context)


@page("/runs/<reference>/requests", "requests.html")
def sent_requests(reference: str) -> Page:
    if not site().audience.sees_requests:
        abort(403, "Only the store's owner sees what a model was sent.")
    shown, current = found(reference), number("page")
    sent = requests.sent_requests(site().store.objects, shown)
    context = {
        "run": shown,
        "requests": sent[(current - 1) * SENT_PER_PAGE : current * SENT_PER_PAGE],
        "page": current,
        "more": current * SENT_PER_PAGE < len(sent),
    }
    return Page(lambda: {"requests": sent}, context)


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
