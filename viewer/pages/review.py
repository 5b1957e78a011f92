"""Blind review. Until a rating is recorded, a run is known only by a random token."""

import secrets

from flask import Response, abort, request

from episodes.records import labels
from episodes.records.run import Run
from episodes.revisions import review
from episodes.store import amendments, find
from viewer import guard, preview
from viewer.pages import run as run_page
from viewer.pages.source import shown_file
from viewer.site import Page, link, manifest_of, page, pages, site

MAX_TOKENS = 10_000


def _scope() -> dict[str, str | None]:
    return {name: request.values.get(name, "").strip() or None for name in ("episode", "reviewer")}


def _run(token: str) -> Run:
    return find.run(
        site().store,
        site().blind.get(token) or abort(404, "This token has expired. Go back to Review for another."),
    )


@page("/review", "review.html")
def next_work() -> Page:
    store, scope, blind = site().store, _scope(), site().blind
    episode = scope["episode"] and find.episode(store, scope["episode"])["episode"]
    if not (drawn := amendments.draw_unrated(store, episode, scope["reviewer"])):
        return Page(lambda: {"token": None}, {"scope": scope})
    if len(blind) >= MAX_TOKENS:
        blind.pop(next(iter(blind)), None)
    blind[token := secrets.token_hex(8)] = drawn
    return work(token)


@page("/review/<token>", "review.html")
def work(token: str) -> Page:
    run, objects = _run(token), site().store.objects
    prompt = objects.text(manifest_of(run["version"])["tasks"][run["task"]]["prompt_blob"], 200_000)
    built, captures = preview.entry(objects, run), [capture["name"] for capture in run_page.captures(run)]
    # Source can name its author, so it is shown only where there is nothing built to look at.
    files = (
        []
        if built or captures
        else [shown_file(objects, path, entry) for path, entry in review.visible_files(objects, run)]
    )
    context: dict[str, object] = {
        "token": token,
        "scope": _scope(),
        "prompt": prompt,
        "built": built,
        "captures": captures,
        "files": files,
    }
    return Page(lambda: {"token": token, "prompt": prompt, "captures": captures}, context)


@pages.get("/review/<token>/preview")
def blind_preview(token: str) -> Response:
    return preview.response(site().store.objects, _run(token))


@pages.get("/review/<token>/captures/<int:position>.png")
def blind_capture(token: str, position: int) -> Response:
    return run_page.capture(_run(token)["run"], position)


@pages.post("/review/<token>")
def rate(token: str) -> Response:
    guard.check_write()
    form = request.form
    review.rate(
        site().store,
        _run(token)["run"],
        form.get("reviewer", ""),
        form.get("rating", 0, type=int),
        form.get("comment", ""),
    )
    return Response(status=303, headers={"Location": link(f"/review/{token}/revealed", "", **_scope())})


@page("/review/<token>/revealed", "revealed.html")
def revealed(token: str) -> Page:
    run, scope = _run(token), _scope()
    if not any(
        rating["author"] == scope["reviewer"] for rating in amendments.ratings_of(site().store, run["run"])
    ):
        abort(403, "Rate the work first.")
    return Page(lambda: {"run": run["run"], "arm": labels.arm(run)}, {"run": run, "scope": scope})
