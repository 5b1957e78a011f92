"""Audits an exported site, given its URL or folder. The site is untrusted; no local store is used."""

import math
import random
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import orjson

from episodes.exchange.audit import mirror as mirroring
from episodes.exchange.audit import rescore
from episodes.exchange.audit.mirror import Mirror
from episodes.exchange.audit.remote import Remote
from episodes.exchange.audit.rescore import Scores
from episodes.exchange.publish import origins, signing
from episodes.exchange.publish.audience import Audience
from episodes.exchange.publish.site_list import File, SiteList
from episodes.running import replay
from episodes.store import Store, runs
from episodes.store.ledger import verify
from episodes.store.ledger.chain import Head
from episodes.transcript import published_copy
from versions.errors import Damaged, InputError, Missing
from versions.files.objects import digest
from versions.model import protocol
from versions.units import plural
from viewer.static_site import static_pages
from viewer.static_site.static_pages import Pages, file_of

# What reading a forged ledger can raise.
_MALFORMED_SITE_ERRORS = (
    Damaged,
    InputError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


@dataclass(frozen=True)
class AuditOptions:
    signer: Path | None = None
    earlier_head: Head | None = None
    replays: int = 0
    most_bytes: int = 4 << 30


class AuditResult(TypedDict):
    ok: bool
    problems: list[str]
    unchecked: list[str]
    head: str | None
    signer: str | None  # the fingerprint of the key whose signature is valid
    extends: str | None  # the earlier head, if history was only added to since
    objects: int
    withheld: int
    pages: int
    pages_made_again: int
    scores: list[Scores]
    replayed: list[replay.Replayed]


def audit(address: str, options: AuditOptions, progress: Callable[[str], None]) -> AuditResult:
    signers = signing.public_keys(options.signer) if options.signer else None
    remote = Remote(address, options.most_bytes)
    with tempfile.TemporaryDirectory(prefix="coldbench-audit-", ignore_cleanup_errors=True) as folder:
        progress("Reading the site")
        mirror = mirroring.download(remote, Path(folder), signers)
        found: AuditResult = {
            "ok": False,
            "problems": mirror.problems,
            "unchecked": mirror.unchecked,
            "head": str(mirror.head) if mirror.head else None,
            "signer": mirror.signer,
            "extends": None,
            "objects": 0,
            "withheld": 0,
            "pages": sum(file.route is not None for file in mirror.listed.files) if mirror.listed else 0,
            "pages_made_again": 0,
            "scores": [],
            "replayed": [],
        }
        store = Store(mirror.store)
        try:
            if mirror.head and _verify_ledger(mirror, mirror.head, options.earlier_head, found):
                mirroring.refuse_huge_trees(mirror, store.records())
                with store.pin_running(mirror.listed.running if mirror.listed else ()):
                    found["scores"] = rescore.check_scores(store, mirror)
                    if mirror.listed:
                        progress("Making its pages again from its ledger")
                        found["pages_made_again"] = _compare_pages(store, mirror, mirror.listed)
        except Missing as error:
            mirror.fault(f"the site withholds the object {error.name}, which every export publishes")
        except _MALFORMED_SITE_ERRORS as error:
            mirror.fault(
                f"its ledger and objects make no sense together: {str(error).replace(folder, '')[:300]}"
            )
        if not mirror.problems:
            found["replayed"] = _replay(store, mirror, options.replays, progress)
        return found | {"ok": not mirror.problems}


def _verify_ledger(mirror: Mirror, head: Head, earlier: Head | None, found: AuditResult) -> bool:
    verdict = verify.verify(mirror.store, head)
    problems = verdict.problems
    if not problems and verdict.head != head:
        problems = [f"the ledger's head is {verdict.head}, and the site gives {head}"]
    for problem in problems:
        mirror.fault(problem)
    if earlier and not problems:
        lost = verify.verify(mirror.store, earlier, chain_only=True).problems
        found["extends"] = None if lost else str(earlier)
        for problem in lost:
            mirror.fault(f"history was not only added to since the head that you gave: {problem}")
    elif not earlier:
        mirror.unchecked.append(
            "whether history was rewritten: give a head that you kept from before with --head"
        )
    found.update({"objects": verdict.objects, "withheld": verdict.withheld})
    if verdict.withheld:
        mirror.unchecked.append(
            f"{plural(verdict.withheld, 'withheld object')}, of which the site has only the hashes"
        )
    return not problems


def _compare_pages(store: Store, mirror: Mirror, listed: SiteList) -> int:
    """Renders each page again from the ledger, and returns how many match the site's.

    A publisher can avoid this only by naming another renderer, which the audit then reports.
    """
    if listed.renderer != static_pages.renderer():
        mirror.unchecked.append(
            f"whether its pages show what the ledger says, beyond each run's outcome and the scores in JSON: another build of Coldbench"
            f" ({listed.release[:20]}) or of its libraries made them, so they were only held to the site's list"
        )
        return 0
    audience = Audience(frozenset(listed.include) & frozenset(origins.INCLUDABLE))
    pages, files = (
        Pages(store, audience, listed.head, listed.signed),
        {file.path: file for file in listed.files},
    )
    same = left = 0
    for file in listed.files:
        if file.route is None or file_of(file.route) != file.path:
            if file.route or not (
                file.path == "head.txt" or mirror.place(file.path).is_relative_to(mirror.store)
            ):
                mirror.fault(f"{file.path} is no file that an export has")
            continue
        try:
            is_same = _page_matches(mirror, file, pages)
        except Damaged:
            is_same = False
        same, left = same + bool(is_same), left + (is_same is None)
        if is_same is False:
            mirror.fault(f"{file.path} is not the page that the ledger gives")
    for route in pages.linked:
        if file_of(route) not in files:
            mirror.fault(f"the page {file_of(route)} has been left out")
    if left:
        mirror.unchecked.append(f"{plural(left, 'archive')} of a workspace: only held to the site's list")
    if copies := sum(path.startswith(f"{published_copy.FOLDER}/") for path in files):
        mirror.unchecked.append(
            f"whether {plural(copies, 'transcript')} match the traffic, which is withheld"
        )
    return same


def _page_matches(mirror: Mirror, file: File, pages: Pages) -> bool | None:
    if file.path.endswith(".tgz"):  # their bytes depend on the compressor, and what they hold was verified
        return None
    made = b"".join(pages.render(file.route or ""))
    if digest(made) == file.blake3:
        return True
    copy = mirror.page(file.path) if file.path.endswith(".json") else None
    try:
        return bool(copy and _is_close(orjson.loads(made), orjson.loads(copy)))
    except orjson.JSONDecodeError:
        return False


def _is_close(ours: Any, theirs: Any) -> bool:
    """Returns whether two JSON values are equal but for floats' last digits, which vary by processor."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(_is_close(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_is_close, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-11)
    return type(ours) is type(theirs) and bool(ours == theirs)


def _replay(
    store: Store, mirror: Mirror, count: int, progress: Callable[[str], None]
) -> list[replay.Replayed]:
    """Replays a random sample of runs in the jail. It is drawn here, so the publisher can't predict it."""
    if not count:
        mirror.unchecked.append(
            "whether the runs really happened as recorded: --replay N executes some again"
        )
        return []
    scored = [run for run in runs.each(store) if run["scored"]]
    replayed, refusal = list[replay.Replayed](), "the site has no scored run"
    for run in random.sample(scored, len(scored)):
        if len(replayed) == count:
            break
        try:
            replay.require_objects(store, run)
            progress(f"Replaying run {run['run']}")
            again = replay.replay(store, run, progress)
        except Missing:
            refusal = "the site withholds what they need"
            continue
        except _MALFORMED_SITE_ERRORS as error:
            refusal = str(error)[:300]
            continue
        replayed.append(again)
        if not again["same_checks"] and again["protocol"] in protocol.LAST_RELEASE:
            mirror.unchecked.append(
                f"why run {run['run']} gave another verdict when replayed: the rules have changed since protocol"
                f" {again['protocol']}, so audit it with Coldbench {protocol.LAST_RELEASE[again['protocol']]}"
            )
        elif not again["same_checks"]:
            host = "" if run.get("pinned") else " (it ran on its host's own /usr, which may explain that)"
            mirror.fault(
                f"run {run['run']} gave another verdict when replayed{host}: {again['differences'][-1]}"
            )
    if len(replayed) < min(count, max(len(scored), 1)):
        mirror.unchecked.append(
            f"only {len(replayed)} of {plural(count, 'run')} could be replayed: {refusal}"
        )
    return replayed
