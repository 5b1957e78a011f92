"""The list of corrections, and the handler of the form that files one."""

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
from viewer.page_context import (
    Page,
    form_field,
    http_status,
    link,
    page,
    pages,
    query_number,
    signed_in,
    site,
    visible,
    without_store_path,
)

PER_PAGE = 100
_MAX_SUGGESTION_ENTRIES = 200  # workspace entries to scan; few, as every run's page has the form


@page("/corrections", "corrections.html")
def all_corrections() -> Page:
    store, current = site().store, query_number("page")
    found = amendments.newest_revisions(store, PER_PAGE + 1, (current - 1) * PER_PAGE)
    rows = [(revision, find.run(store, revision["run"])) for revision in found[:PER_PAGE]]
    return Page(
        lambda: {"corrections": found[:PER_PAGE], "more": len(found) > PER_PAGE},
        {"rows": rows, "page": current, "more": len(found) > PER_PAGE},
    )


@pages.app_template_global()
def redaction_help(run: Run) -> tuple[str, list[str]]:
    """Returns the warning about what redaction can't remove, and suggestions of what to withdraw."""
    return removal.OUT_OF_REACH, withdrawal.candidates(
        site().store, run, most_entries=_MAX_SUGGESTION_ENTRIES
    )


@pages.post("/runs/<reference>/correct")
def correct(reference: str) -> Response | str | tuple[str, int]:
    """Files a correction. If the form sets `preview`, a removal is only previewed."""
    run = find.run(site().store, reference)["run"]
    action, seen_revision = form_field("action"), request.form.get("supersedes", -1, type=int)
    value = form_field(
        {"outcome": "outcome", "score": "score", "redact": "secret", "withdraw": "what"}.get(action, "note")
    )
    correction = corrections.Correction(
        action,
        signed_in() or form_field("author"),
        form_field("reason"),
        value,
        bool(form_field("even_frozen")),
    )
    try:
        request_guard.check_write()
        if form_field("preview") and action in amendments.REMOVALS:
            return _preview(run, corrections.preview(site().store, run, seen_revision, correction))
        _file_once(run, seen_revision, correction)
    except Problem as problem:
        return _form_with_error(run, problem), http_status(problem)
    return redirect(link(f"/runs/{run}", "revisions"), 303)


def _file_once(run: str, seen_revision: int, correction: corrections.Correction) -> None:
    """Files a correction unless the same form was just filed, as happens on a double click."""
    form = digest(canonical([run, str(seen_revision), astuple(correction)]))
    with site().form_lock:
        if form not in site().recorded_forms:
            corrections.correct(site().store, run, seen_revision, correction)
            site().recorded_forms.append(form)


def _preview(name: str, effect: removal.Effect) -> str:
    run = visible(find.run(site().store, name))
    if run.get("withheld"):  # its file names are withheld too
        effect = effect | {"unreachable": []}
    return render_template(
        "correction.html",
        run=run,
        effect=effect,
        cautions=removal.cautions(effect),
        typed={field: form_field(field) for field in request.form},
    )


def _form_with_error(name: str, problem: Problem) -> str:
    store = site().store
    store.index.sync()
    run, seen_revision = visible(find.run(store, name)), request.form.get("supersedes", -1, type=int)
    revisions = amendments.revisions_of(store, name)
    return render_template(
        "correction.html",
        run=run,
        problem="someone else has corrected this run"
        if isinstance(problem, Conflict)
        else without_store_path(problem.message),
        typed={field: form_field(field) for field in request.form},
        meanwhile=[revision for revision in revisions if revision["revision"] > seen_revision],
    )
