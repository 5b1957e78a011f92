"""A run's page, the page of its requests to the model, and its raw outputs and screenshots."""

from collections.abc import Callable

from flask import Response, abort

from episodes.analysis.stats import entropy
from episodes.records.check_result import Screenshot
from episodes.records.run import Run
from episodes.store import amendments, find
from episodes.transcript import activity, requests
from episodes.views import published
from sandbox.gateway import meter
from viewer.components import changed_files, check_results, steps
from viewer.page_context import Page, manifest_of, page, pages, query_number, site, visible
from viewer.pages import curve

MAX_BARS = 1000  # on the run's own page
REQUESTS_PER_PAGE, REQUESTS_ON_RUN_PAGE = 20, 4  # groups of similar requests


def find_run(reference: str) -> Run:
    return visible(find.run(site().store, reference))


def build_consistently(reference: str, build: Callable[[Run], Page]) -> Page:
    """Builds a run's page, again if the run's state changed meanwhile.

    Otherwise a run that ends just then would be shown with no output, or as cut off.
    """
    shown = find_run(reference)
    built = build(shown)
    if shown["state"] == "graded" or site().static:
        return built
    site().store.index.sync()
    return (
        built
        if find_run(shown["run"])["state"] == shown["state"]
        else build_consistently(shown["run"], build)
    )


def template_context(run: Run) -> dict[str, object]:
    """Returns the template variables that the run's page and the comparison share."""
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
    return build_consistently(reference, _run_page)


def _run_page(shown: Run) -> Page:
    store, shown_steps = site().store, steps.from_query(shown)
    context = {**template_context(shown), **changed_files.template_context(shown), "steps": shown_steps}
    context |= curve.template_context(shown)
    sent = requests.sent_requests(store.objects, shown) if site().audience.sees_requests else []
    context |= {
        "requests": sent[:REQUESTS_ON_RUN_PAGE],
        "more_requests": len(sent[REQUESTS_ON_RUN_PAGE:]),
        "stderr": check_results.crash_stderr(shown),
        "so_far": _so_far(shown_steps),
        "put_back": check_results.put_back(shown),
        "used": published.use_in_words(store.objects, shown),
        "logs": [(path, entry.size) for path, entry in published.logs(store.objects, shown)],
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


def _so_far(shown: steps.Steps) -> dict[str, object]:
    """Returns the measures of a run that is still going, counted as they will be when it ends."""
    if (elapsed_ms := shown.elapsed_ms) is None:
        return {}
    if not (traffic := shown.transcript.traffic):
        return {"wall_ms": elapsed_ms}
    counts = activity.summary(shown.transcript.conversation, None)
    return {"wall_ms": elapsed_ms, "usage": meter.usage(traffic.exchanges), **counts}


@page("/runs/<reference>/requests", "requests.html")
def sent_requests(reference: str) -> Page:
    if not site().audience.sees_requests:
        abort(403, "Only the store's owner sees what a model was sent.")
    shown, current = find_run(reference), query_number("page")
    sent = requests.sent_requests(site().store.objects, shown)
    context = {
        "run": shown,
        "requests": sent[(current - 1) * REQUESTS_PER_PAGE : current * REQUESTS_PER_PAGE],
        "page": current,
        "more": current * REQUESTS_PER_PAGE < len(sent),
    }
    return Page(lambda: {"requests": sent}, context)


def raw_response(blob: str | None, mimetype: str = "text/plain") -> Response:
    """Returns a stored object, sandboxed so that a browser never runs it as a page."""
    return Response(
        site().store.objects.stream(blob or abort(404)),
        mimetype=mimetype,
        headers={"Content-Security-Policy": "sandbox; default-src 'none'"},
    )


@pages.get("/runs/<reference>/<any(stdout, stderr, answer):name>.txt")
def output(reference: str, name: str) -> Response:
    return raw_response(_outputs(find_run(reference))[name])


@pages.get("/runs/<reference>/checks/<int:position>.txt")
def check_output(reference: str, position: int) -> Response:
    checks = find_run(reference).get("checks", [])
    return raw_response(checks[position].get("output_blob") if position < len(checks) else None)


@pages.get("/runs/<reference>/logs/<int:position>.txt")
def log(reference: str, position: int) -> Response:
    kept = published.logs(site().store.objects, find_run(reference))
    return raw_response(kept[position][1].hash if position < len(kept) else None)


def captures(run: Run) -> list[Screenshot]:
    return [capture for check in run.get("checks", []) for capture in check.get("captures", [])]


@pages.get("/runs/<reference>/captures/<int:position>.png")
def capture(reference: str, position: int) -> Response:
    return screenshot_response(captures(find_run(reference)), position)


def screenshot_response(images: list[Screenshot], position: int) -> Response:
    return raw_response(images[position]["image_blob"] if position < len(images) else None, "image/png")
