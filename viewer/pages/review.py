"""Blind review. Until a rating is recorded, a run is known only by a token that says nothing of it."""

from flask import Response, abort, render_template, request

from episodes.records import labels
from episodes.records.check_result import Screenshot
from episodes.records.run import Run
from episodes.revisions import review
from episodes.store import amendments, find
from episodes.workspace.authorship import Authorship
from versions.errors import InputError, NotFound
from viewer import preview, request_guard, review_tokens
from viewer.page_context import Page, for_visitors, link, manifest_of, page, pages, site, status_of, typed
from viewer.pages import run as run_page
from viewer.pages.source import shown_file
from viewer.preview.files import is_for_browsers

MAX_FILES = 12
MAX_TEXT_BYTES = 200_000  # of the prompt, and of the answer


def _scope() -> dict[str, str | None]:
    return {name: request.values.get(name, "").strip() or None for name in ("episode", "reviewer")}


def _run(token: str) -> Run:
    if not (run := review_tokens.run_of(site().store.root, token)):
        raise NotFound("this token stands for no work in this store; go to Review for another")
    return run_page.found(run)


def _captures(run: Run) -> list[Screenshot]:
    """Returns the captures, unless they may show a condition's files. Then no arm has any, or that would tell."""
    differences = Authorship(site().store.objects, run).differences
    return [] if any(is_for_browsers(change.path) for change in differences) else run_page.captures(run)


def _result(run: Run) -> dict[str, object]:
    """Returns what a reviewer sees of a run. Words can name their author, so what was built goes before them."""
    objects = site().store.objects
    written = review.visible_files(objects, run)
    is_looked_at = any(check.get("page") for check in run.get("checks", ()))
    has_page = is_looked_at or any(is_for_browsers(path) for path, _ in written)
    built = has_page and preview.entry(objects, run, blind=True) is not None
    captures = [capture["name"] for capture in _captures(run)]
    files = [] if built or captures else written
    is_asked = any(check["kind"] == "answer" for check in run.get("checks", ()))
    answer = run.get("answer_blob") if is_asked or not (built or captures or files) else None
    return {
        "built": built,
        "captures": captures,
        "files": [shown_file(objects, path, entry, alone=False) for path, entry in files[:MAX_FILES]],
        "unlisted": len(files[MAX_FILES:]),
        "answer": objects.text(answer, MAX_TEXT_BYTES) if answer else "",
        "answer_is_cut": bool(answer and objects.size(answer) > MAX_TEXT_BYTES),
    }


def _work(token: str) -> Page:
    run = _run(token)
    task = manifest_of(run["version"])["tasks"][run["task"]]
    prompt = site().store.objects.text(task["prompt_blob"], MAX_TEXT_BYTES) if task.get("prompt_blob") else ""
    context = {"token": token, "scope": _scope(), "prompt": prompt, **_result(run)}
    return Page(lambda: {key: context[key] for key in ("token", "prompt", "captures", "answer")}, context)


@page("/review", "review.html")
def next_work() -> Page:
    store, scope = site().store, _scope()
    episode = scope["episode"] and find.episode(store, scope["episode"])["episode"]
    if not (drawn := amendments.draw_unrated(store, episode, scope["reviewer"])):
        return Page(lambda: {"token": None}, {"scope": scope})
    return _work(review_tokens.token_of(store.root, drawn))


@page("/review/<token>", "review.html")
def work(token: str) -> Page:
    return _work(token)


@pages.get("/review/<token>/preview")
def blind_preview(token: str) -> Response:
    return preview.response(site().store.objects, _run(token), blind=True)


@pages.get("/review/<token>/captures/<int:position>.png")
def blind_capture(token: str, position: int) -> Response:
    images = _captures(_run(token))
    return run_page.raw(images[position]["image_blob"] if position < len(images) else None, "image/png")


@pages.post("/review/<token>")
def rate(token: str) -> Response:
    try:
        request_guard.check_write()
        rating = request.form.get("rating", 0, type=int)
        review.rate(site().store, _run(token)["run"], typed("reviewer"), rating, typed("comment"))
    except InputError as problem:
        return _again(token, problem)
    return Response(status=303, headers={"Location": link(f"/review/{token}/revealed", "", **_scope())})


def _again(token: str, problem: InputError) -> Response:
    """Returns the form as it was typed, with the work if the token still stands for any."""
    try:
        context = _work(token).context
    except NotFound as lost:
        context, problem = {"token": token, "scope": _scope(), "is_lost": True}, lost
    form = {name: typed(name) for name in ("rating", "comment")}
    shown = render_template("review.html", **context, typed=form, refusal=for_visitors(problem.message))
    return Response(shown, status_of(problem))


@page("/review/<token>/revealed", "revealed.html")
def revealed(token: str) -> Page:
    run, scope = _run(token), _scope()
    if not any(
        rating["author"] == scope["reviewer"] for rating in amendments.ratings_of(site().store, run["run"])
    ):
        abort(403, "Rate the work first.")
    return Page(lambda: {"run": run["run"], "arm": labels.arm(run)}, {"run": run, "scope": scope})
