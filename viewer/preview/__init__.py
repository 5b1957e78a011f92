"""Previews a web page that an agent built, in a sandboxed frame with no origin and no network.

An outer document, the holder, carries the page's files as data and passes them to the frame, where the scripts in
`frame/` emulate a server, a URL and storage. The page has no URL, so it can't be opened outside the frame.

The sandbox, the content security policy and `Connection-Allowlist` confine the page. Only the last covers WebRTC and
DNS prefetch. Where it isn't sent or known, `frame/network.js` shuts those, but a page could work round a script.
"""

from pathlib import Path

from flask import Response, abort, render_template

from episodes.records.run import Run
from episodes.views import published
from episodes.workspace.authorship import Authorship
from versions.files import tree
from versions.files.objects import Objects
from viewer.page_context import pages
from viewer.preview import files

# Without `allow-forms` a form fires no `submit` event. The policy keeps it from being sent.
SANDBOX = "allow-scripts allow-forms allow-modals"
# The frame inherits it. Having no frame-src also stops the frame from navigating.
POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval' data: blob:; "
    "style-src 'unsafe-inline' data: blob:; img-src data: blob:; font-src data: blob:; media-src data: blob:; "
    "connect-src data: blob:; worker-src blob:; form-action 'none'; base-uri about:"
)
_USUAL_PAGES = (b"dist/index.html", b"index.html", b"public/index.html")
_FRAME_SCRIPTS = ("scripts", "files", "elements", "storage", "navigation", "network", "refusals", "start")
_HERE = Path(__file__).parent


@pages.app_template_global()
def preview_sandbox() -> str:
    return SANDBOX


def entry_page(objects: Objects, run: Run, blind: bool = False) -> bytes | None:
    """Returns the path of the page that a run built, if any. Pages that its condition added don't count."""
    workspace = run.get("workspace_tree")
    named = [check["page"].encode() for check in run.get("checks", ()) if check.get("page")]
    if any(page.startswith(b"/") for page in named):  # a URL path, which needs the agent's own server
        return None
    authorship = Authorship(objects, run)
    refused = authorship.tells_condition if blind else authorship.is_from_condition
    top, started = tree.read(objects, workspace), tree.read(objects, published.start_of(objects, run))
    others = sorted((name for name in top if name.endswith(b".html")), key=lambda n: top[n] == started.get(n))
    for path in (*named, *_USUAL_PAGES, *others[:100]):
        found = tree.find(objects, workspace, path)
        if found and found.is_file and found.size <= files.MAX_BYTES and not refused(path, found):
            return path
    return None


def response(objects: Objects, run: Run, blind: bool = False) -> Response:
    """Returns the holder of a run's page. If blind, it omits the condition's files, except linked assets."""
    page = entry_page(objects, run, blind) or abort(404, "This run left no page.")
    withheld = Authorship(objects, run).tells_condition if blind else lambda path, entry: False
    holder = render_template(
        "preview.html",
        policy=POLICY,
        script=(_HERE / "holder.js").read_text(),
        built={
            "address": files.address(page),
            "files": files.gather(objects, run["workspace_tree"], page, withheld),
            "blind": blind,
            "sandbox": SANDBOX,
            "script": "".join((_HERE / f"frame/{name}.js").read_text() for name in _FRAME_SCRIPTS),
        },
    )
    policy = f"{POLICY}; sandbox {SANDBOX}; frame-ancestors 'self'"
    # The empty list also stops the connection that Chromium opens ahead of a navigation that it then refuses.
    return Response(holder, headers={"Content-Security-Policy": policy, "Connection-Allowlist": "()"})
