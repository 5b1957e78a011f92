"""Blind review: what a reviewer may see of a run, and the ratings that they give. Ratings change no outcome."""

from episodes.records.kinds import RatingRecord
from episodes.records.run import Run
from episodes.store import Store, amendments, find
from episodes.workspace import changes
from episodes.workspace.authorship import Authorship
from versions.diff import differences
from versions.diff.differences import Difference
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import shared_manifest

RATINGS = (1, 2, 3, 4, 5)
MAX_NAME, MAX_COMMENT = 200, 4000  # characters


def visible_changes(objects: Objects, run: Run) -> list[Difference]:
    """Returns the files that the agent wrote or removed, without anything that would tell its condition.

    Where the conditions start with different files, the old text would tell it. So in every arm, such a file is
    `written`, with nothing before it, and its removal is left out.
    """
    starts = shared_manifest(objects, run["version"])["tasks"][run["task"]].get("starts")
    if not (workspace := run.get("workspace_tree")):
        return []
    made = changes.made(objects, starts[run["condition"]]["start_tree"] if starts else tree.EMPTY, workspace)
    authorship, shown = Authorship(objects, run), []
    differing = {change.path for change in authorship.differences}
    for path, *sides in made:
        old, new = (entry if entry and entry.is_file else None for entry in sides)
        if authorship.is_at_a_conditions_path(path) or (new and authorship.tells_condition(path, new)):
            continue
        if path not in differing and (old or new):
            shown.append(differences.of_change(tree.Change(path, old, new)))
        elif new:
            shown.append(Difference(tree.path_text(path), "written", after=new.hash))
    return shown


def rate(store: Store, run: str, author: str, rating: int, comment: str) -> None:
    """Records a rating. The same one sent again, as by a double click, is recorded once."""
    author, comment = author.strip(), comment.strip()
    if rating not in RATINGS:
        raise InputError("a rating is a number from 1 to 5")
    if not 0 < len(author) <= MAX_NAME:
        raise InputError(f"a rating needs your name, in at most {MAX_NAME} characters")
    if len(comment) > MAX_COMMENT:
        raise InputError(f"the comment has {len(comment):,} characters, and may have {MAX_COMMENT:,}")
    with store.writing(), store.ledger.locked():
        store.index.sync()
        earlier = next((one for one in amendments.ratings_of(store, run) if one["author"] == author), None)
        if not earlier:
            record = RatingRecord(
                run=find.run(store, run)["run"], author=author, rating=rating, comment=comment
            )
            store.append(("rating", record))
        elif (earlier["rating"], earlier["comment"]) != (rating, comment):
            raise InputError(f"{author} has rated this work already, and that rating stands")
