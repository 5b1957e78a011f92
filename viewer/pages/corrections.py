"""Every correction, and the form that files one."""

from dataclasses import astuple

from flask import redirect, render_template, request
from werkzeug import Response

from episodes.revisions import corrections
from episodes.revisions.revision import Conflict
from episodes.store import amendments, find
from versions.errors import Problem
from versions.objects import canonical, digest
from viewer import guard
from viewer.site import Page, for_visitors, link, number, page, pages, site, status_of, typed, visible

PER_PAGE = 100


@page("/corrections", "corrections.html")
def all_corrections() -> Page:
    store, current = site().store, number("page")
    found = amendments.newest_revisions(store, PER_PAGE + 1, (current - 1) * PER_PAGE)
    rows = [(revision, find.run(store, revision["run"])) for revision in found[:PER_PAGE]]
    return Page(
        lambda: {"corrections": found[:PER_PAGE], "more": len(found) > PER_PAGE},
        {"rows": rows, "page": current, "more": len(found) > PER_PAGE},
    )


@pages.post("/runs/<reference>/correct")
def correct(reference: str) -> Response | tuple[str, int]:
    run = find.run(site().store, reference)["run"]
    try:
        guard.check_write()
        _file_once(run)
    except Problem as problem:
        return _form_again(run, problem), status_of(problem)
    return redirect(link(f"/runs/{run}", "revisions"), 303)


def _file_once(run: str) -> None:
    """A form that comes twice, as from a double click, is recorded once and succeeds both times."""
    action = typed("action")
    value = typed({"outcome": "outcome", "redact": "secret"}.get(action, "note"))
    correction = corrections.Correction(action, typed("author"), typed("reason"), value)
    seen_revision = request.form.get("supersedes", -1, type=int)
    form = digest(canonical([run, str(seen_revision), astuple(correction)]))
    with site().filing:
        if form not in site().filed:
            corrections.correct(site().store, run, seen_revision, correction)
            site().filed.append(form)


def _form_again(name: str, problem: Problem) -> str:
    store = site().store
    store.index.sync()
    run, seen_revision = visible(find.run(store, name)), request.form.get("supersedes", -1, type=int)
    revisions = amendments.revisions_of(store, name)
    return render_template(
        "correction.html",
        run=run,
        problem="someone else has corrected this run"
        if isinstance(problem, Conflict)
        else for_visitors(problem.message),
        typed={field: typed(field) for field in request.form},
        meanwhile=[revision for revision in revisions if revision["revision"] > seen_revision],
    )
