"""Plans a redaction: finds every stored object that holds a leaked text, and its masked replacement."""

from episodes.records.kinds import Line
from episodes.records.run import Run
from episodes.revisions.redaction import leftovers, removal, withdrawal
from episodes.revisions.redaction.holders import Holders
from episodes.revisions.redaction.masking import Mask
from episodes.revisions.redaction.redact_object import ObjectRedactor
from episodes.revisions.redaction.removal import Effect, Removal, RemovalAction
from episodes.store import Store, amendments, find
from episodes.store.ledger import references
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import read_manifest
from versions.model.redaction_marks import STARS
from versions.units import plural

SHORTEST = len(STARS)
_PLAIN = ("now_blob", "_blob")  # keys that don't tell an object's format, the vaguest first


def plan(store: Store, run: Run, secret: str, act: RemovalAction) -> Removal:
    """Finds a text in every object of the store. It changes nothing."""
    if not SHORTEST <= len(secret) <= 100_000 or not secret.strip("*"):
        raise InputError(f"the text to redact must have {SHORTEST} to 100,000 characters")
    if secret != secret.encode(errors="replace").decode():
        raise InputError(
            "the text to redact is not UTF-8", "withdraw the file that holds it, with --withdraw"
        )
    objects, mask = store.objects, Mask(secret)
    if mask.finds(act.signature["author"]) or mask.finds(act.signature["reason"]):
        raise InputError("the reason or author holds the secret, and would publish it again")
    records, redactor = list(store.records()), ObjectRedactor(objects, mask)
    keys, programs = _keys(objects, records), _programs(objects, records)
    replacements = {
        name: content
        for name, key in keys.items()
        if name not in programs and objects.has(name) and (content := redactor(name, key))
    }
    holders = Holders(store, replacements, redactor.document)
    effect: Effect = {
        "objects": len(replacements),
        "runs": removal.touched(store, holders),
        "versions": [mask.text(find.label(version)) for version in holders.versions()],
        "leftovers": leftovers.count(store, mask, keys),
        "stays": _stays(store, mask, redactor.names_kept),
        "unreachable": [mask.text(what) for what in withdrawal.candidates(store, run)],
    }
    _require_held(store, run, act, effect)
    return Removal(replacements, effect, lambda: leftovers.mask_live_output(store, mask))


def _keys(objects: Objects, records: list[Line]) -> dict[str, str]:
    """Returns each object that records name, as it stands today, with the key that says most of its format."""

    def rank(key: str) -> int:
        if key in _PLAIN:
            return _PLAIN.index(key)
        return len(_PLAIN) + (not key.endswith("_blob"))

    keys: dict[str, str] = {}
    for reference in references.Walk(objects)(records):
        name = objects.successor(reference.hash)
        keys[name] = max(keys.get(name, reference.key), reference.key, key=rank)
    keys.pop(tree.EMPTY, None)
    return keys


def _programs(objects: Objects, records: list[Line]) -> set[str]:
    """Returns the objects of other people's programs. A harness that was built from a folder is the user's own."""
    manifests = (read_manifest(objects, r["manifest_doc"]) for r in records if r["kind"] == "version")
    own = [
        {"files_tree": harness.get("files_tree")}
        for manifest in manifests
        for harness in manifest["harnesses"].values()
        if harness.get("local")
    ]
    return references.fetched(objects, records) - {each.hash for each in references.Walk(objects)(own)}


def _stays(store: Store, mask: Mask, names: set[str]) -> list[str]:
    stays = []
    if names:
        stays.append(f"It stays in names that hold records together: {', '.join(sorted(names))}.")
    lines = [
        str(seq)
        for seq, line in enumerate(store.ledger.lines(), 1)
        if line.endswith(b"\n") and mask.finds_in([line])
    ]
    if lines:
        listed = ", ".join(lines[:10]) + (", ..." if len(lines) > 10 else "")
        stays.append(
            f"It stays in {plural(len(lines), 'line')} of the ledger, which never changes: {listed}."
        )
    return stays


def _require_held(store: Store, run: Run, act: RemovalAction, effect: Effect) -> None:
    """Refuses a text that is probably mistyped or meant for another run, but never a repeat."""
    holders = [each["run"] for each in effect["runs"] if each["graded"]]
    if run["run"] in holders or act.is_on(store, run["run"]):
        return
    was_redacted = any(each["action"] == "redact" for each in amendments.revisions_of(store, run["run"]))
    if (effect["objects"] or effect["leftovers"]) and (was_redacted or not holders):
        return
    where = " where it can be removed" if effect["stays"] else ""
    sentences = [f"run {run['run']} does not hold that text{where}.", *effect["stays"]]
    if holders:
        sentences.append(f"Run {holders[0]} holds it.")
    elif effect["unreachable"]:
        sentences.append(f"No search sees into {', '.join(effect['unreachable'])}, which can be withdrawn.")
    raise InputError(" ".join(sentences).removesuffix("."))
