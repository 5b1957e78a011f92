"""A run's transcript and timeline, on pages of their own."""

from itertools import islice

from flask import Response, abort, request

from episodes.records.run import Run
from viewer.components import steps
from viewer.page_context import Page, page, pages
from viewer.pages.run import build_consistently, find_run

pages.add_app_template_global(steps.link_to_step)


@page("/runs/<reference>/transcript", "transcript.html")
def transcript(reference: str) -> Page:
    def build(run: Run) -> Page:
        shown_steps = steps.from_query(run)
        if request.args.get("step") and not shown_steps.chosen and request.path.endswith(".json"):
            abort(404, "This transcript has no such step.")
        data = {
            "events": [event for _, event in shown_steps.shown],
            "more": shown_steps.more,
            "numbers": [number for number, _ in shown_steps.shown],
            "total": len(shown_steps.outline.keys),
            "first_error": shown_steps.outline.first_error,
            "answer": shown_steps.outline.answer,
        }
        return Page(lambda: data, {"run": run, "steps": shown_steps})

    return build_consistently(reference, build)


@page("/runs/<reference>/timeline", "timeline.html")
def timeline(reference: str) -> Page:
    def build(run: Run) -> Page:
        shown_steps = steps.from_query(run)
        spans = (
            {key: getattr(event, key) for key in ("kind", "name", "thread", "start_ms", "duration_ms")}
            for _, event in shown_steps.bars()
        )
        return Page(lambda: list(spans), {"run": run, "steps": shown_steps})

    return build_consistently(reference, build)


@pages.get("/runs/<reference>/events/<int(min=1, max=1000000000):position>.txt")
def whole_event(reference: str, position: int) -> Response:
    run = find_run(reference)
    events = steps.transcript_of(run, steps.is_live(run)).events()
    event = next(islice(events, position - 1, None), None) or abort(404)
    return Response(
        "\n\n".join(filter(None, (event.reasoning, event.commentary, event.brief_arguments, event.text))),
        mimetype="text/plain",
    )
