"""The pages for blind review. Until it is rated, a run is identified only by an opaque token."""

from flask import Response, abort, render_template, request

from episodes.records import labels
from episodes.records.check_result import Screenshot
from episodes.records.run import Run
from episodes.revisions import review
from episodes.store import amendments, find
from episodes.workspace.authorship import Authorship
from versions.diff import differences
from versions.errors import InputError, NotFound
from viewer import preview, request_guard, review_tokens
from viewer.page_context import (
    Page,
    form_field,
    http_status,
    link,
    manifest_of,
    page,
    pages,
    signed_in,
    site,
    without_store_path,
)
from viewer.pages import run as run_page
from viewer.preview.files import is_web_file

MAX_FILES = 12
MAX_TEXT_BYTES = 200_000  # of the prompt, and of the answer


def _scope() -> dict[str, str | None]:
    episode, reviewer = (request.values.get(name, "").strip() or None for name in ("episode", "reviewer"))
    return {"episode": episode, "reviewer": signed_in() or reviewer}


def _run_of_token(token: str) -> Run:
    if not (run := review_tokens.run_of(site().store.root, token)):
        raise NotFound("this token stands for no work in this store; go to Review for another")
    return run_page.find_run(run)


def _captures(run: Run) -> list[Screenshot]:
    """Returns the run's screenshots, or none for any arm if a condition's files could show in them."""
    differences = Authorship(site().store.objects, run).differences
    return [] if any(is_web_file(change.path) for change in differences) else run_page.captures(run)


def _blind_result(run: Run) -> dict[str, object]:
    """Returns what a reviewer sees: the built page, else the diff, else the answer (the least blind)."""
    objects = site().store.objects
    written = review.visible_changes(objects, run)
    has_browser_check = any(check.get("page") for check in run.get("checks", ()))
    has_page = has_browser_check or any(file.after and is_web_file(file.path.encode()) for file in written)
    built = has_page and preview.entry_page(objects, run, blind=True) is not None
    captures = [capture["name"] for capture in _captures(run)]
    files = [] if built or captures else written
    has_answer_check = any(check["kind"] == "answer" for check in run.get("checks", ()))
    answer = run.get("answer_blob") if has_answer_check or not (built or captures or files) else None
    return {
        "built": built,
        "captures": captures,
        "files": [(file, differences.patch(objects, file, alone=True)) for file in files[:MAX_FILES]],
        "unlisted": len(files[MAX_FILES:]),
        "answer": objects.text(answer, MAX_TEXT_BYTES) if answer else "",
        "answer_is_cut": bool(answer and objects.size(answer) > MAX_TEXT_BYTES),
    }


def _review_page(token: str) -> Page:
    run = _run_of_token(token)
    task = manifest_of(run["version"])["tasks"][run["task"]]
    prompt = site().store.objects.text(task["prompt_blob"], MAX_TEXT_BYTES) if task.get("prompt_blob") else ""
    context = {"token": token, "scope": _scope(), "prompt": prompt, **_blind_result(run)}
    return Page(lambda: {key: context[key] for key in ("token", "prompt", "captures", "answer")}, context)


@page("/review", "review.html")
def next_work() -> Page | Response:
    store, scope = site().store, _scope()
    episode = scope["episode"] and find.episode(store, scope["episode"])["episode"]
    if not (drawn := amendments.draw_unrated(store, episode, scope["reviewer"])):
        return Page(lambda: {"token": None}, {"scope": scope})
    token = review_tokens.token_of(store.root, drawn)
    if request.path.endswith(".json"):
        return _review_page(token)
    # The work gets an address of its own, or else Back and a reload would draw again.
    return Response(status=303, headers={"Location": link(f"/review/{token}", "", **scope)})


@page("/review/<token>", "review.html")
def work(token: str) -> Page:
    return _review_page(token)


@pages.get("/review/<token>/preview")
def blind_preview(token: str) -> Response:
    return preview.response(site().store.objects, _run_of_token(token), blind=True)


@pages.get("/review/<token>/captures/<int:position>.png")
def blind_capture(token: str, position: int) -> Response:
    return run_page.screenshot_response(_captures(_run_of_token(token)), position)


@pages.post("/review/<token>")
def rate(token: str) -> Response:
    try:
        request_guard.check_write()
        rating = request.form.get("rating", 0, type=int)
        reviewer = signed_in() or form_field("reviewer")
        review.rate(site().store, _run_of_token(token)["run"], reviewer, rating, form_field("comment"))
    except InputError as problem:
        return _form_with_error(token, problem)
    return Response(status=303, headers={"Location": link(f"/review/{token}/revealed", "", **_scope())})


def _form_with_error(token: str, problem: InputError) -> Response:
    """Returns the form with the error and what was typed, and with the work if the token is valid."""
    try:
        context = _review_page(token).context
    except NotFound as lost:
        context, problem = {"token": token, "scope": _scope(), "is_lost": True}, lost
    form = {name: form_field(name) for name in ("rating", "comment")}
    shown = render_template("review.html", **context, typed=form, refusal=without_store_path(problem.message))
    return Response(shown, http_status(problem))


@page("/review/<token>/revealed", "revealed.html")
def revealed(token: str) -> Page:
    run, scope = _run_of_token(token), _scope()
    ratings = amendments.ratings_of(site().store, run["run"])
    if not any(rating["author"] == scope["reviewer"] for rating in ratings):
        abort(403, "Rate the work first.")
    return Page(lambda: {"run": run["run"], "arm": labels.arm(run)}, {"run": run, "scope": scope})
