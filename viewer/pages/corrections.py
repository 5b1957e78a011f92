"""Every correction, and the form that files one."""

from flask import redirect, request
from werkzeug import Response

from episodes.revisions import corrections
from episodes.store import amendments, find
from viewer.site import Page, link, number, page, pages, site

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
def correct(reference: str) -> Response:
    form, run = request.form, find.run(site().store, reference)["run"]
    action = form.get("action", "")
    value = form.get({"outcome": "outcome", "redact": "secret"}.get(action, "note"), "")
    correction = corrections.Correction(action, form.get("author", ""), form.get("reason", ""), value)
    corrections.correct(site().store, run, form.get("supersedes", -1, type=int), correction)
    return redirect(link(f"/runs/{run}", "revisions"), 303)
