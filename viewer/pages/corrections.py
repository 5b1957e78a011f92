"""Every correction, and the form that files one."""

from dataclasses import astuple

from flask import redirect, render_template, request
from werkzeug import Response

from episodes.records.run import Run
from episodes.revisions import corrections
from episodes.revisions.redaction import removal, withdrawal
from episodes.revisions.revision import Conflict
from episodes.store import amendments, find
from versions.errors import Problem
from versions.files.objects import canonical, digest
from viewer import request_guard
from viewer.page_context import Page, for_visitors, link, number, page, pages, site, status_of, typed, visible

PER_PAGE = 100
_ENTRIES_FOR_THE_FORM = 200  # of a workspace, as every run's page has the form; the preview looks at all


@page("/corrections", "corrections.html")
def all_corrections() -> Page:
    store, current = site().store, number("page")
    found = amendments.newest_revisions(store, PER_PAGE + 1, (current - 1) * PER_PAGE)
    rows = [(revision, find.run(store, revision["run"])) for revision in found[:PER_PAGE]]
    return Page(
        lambda: {"corrections": found[:PER_PAGE], "more": len(found) > PER_PAGE},
        {"rows": rows, "page": current, "more": len(found) > PER_PAGE},
    )


@pages.app_template_global()
def out_of_reach(run: Run) -> tuple[str, list[str]]:
    """Returns what a redaction can't do, and the first things of this run that could be withdrawn instead."""
    return removal.OUT_OF_REACH, withdrawal.candidates(site().store, run, most_entries=_ENTRIES_FOR_THE_FORM)


@pages.post("/runs/<reference>/correct")
def correct(reference: str) -> Response | str | tuple[str, int]:
    """The form asks for a preview of a removal. A program that doesn't is obeyed at once."""
    run = find.run(site().store, reference)["run"]
    action, seen_revision = typed("action"), request.form.get("supersedes", -1, type=int)
    value = typed({"outcome": "outcome", "redact": "secret", "withdraw": "what"}.get(action, "note"))
    correction = corrections.Correction(
        action, typed("author"), typed("reason"), value, bool(typed("even_frozen"))
    )
    try:
        request_guard.check_write()
        if typed("preview") and action in amendments.REMOVALS:
            return _preview(run, corrections.preview(site().store, run, seen_revision, correction))
        _file_once(run, seen_revision, correction)
    except Problem as problem:
        return _form_again(run, problem), status_of(problem)
    return redirect(link(f"/runs/{run}", "revisions"), 303)


def _file_once(run: str, seen_revision: int, correction: corrections.Correction) -> None:
    """A form that comes twice, as from a double click, is recorded once and succeeds both times."""
    form = digest(canonical([run, str(seen_revision), astuple(correction)]))
    with site().filing:
        if form not in site().filed:
            corrections.correct(site().store, run, seen_revision, correction)
            site().filed.append(form)


def _preview(name: str, effect: removal.Effect) -> str:
    run = visible(find.run(site().store, name))
    if run.get("withheld"):  # nor are the names of its files for visitors
        effect = effect | {"unreachable": []}
    return render_template(
        "correction.html",
        run=run,
        effect=effect,
        cautions=removal.cautions(effect),
        typed={field: typed(field) for field in request.form},
    )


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
