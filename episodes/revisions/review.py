"""Blind review: what a reviewer may see of a run, and the ratings that they give. Ratings change no outcome."""

from itertools import islice

from episodes.records.kinds import RatingRecord
from episodes.records.run import Run
from episodes.store import Store, amendments, find
from episodes.workspace import changes
from versions import tree
from versions.errors import InputError
from versions.manifest import read_manifest
from versions.objects import Objects

RATINGS = (1, 2, 3, 4, 5)


def visible_files(objects: Objects, run: Run, most: int = 12) -> list[tuple[bytes, tree.Entry]]:
    """Returns the files that the agent wrote, without any path that only some conditions have."""
    starts = read_manifest(objects, run["version"])["tasks"][run["task"]]["starts"]
    own = starts[run["condition"]]["start_tree"]
    telling = {
        change.path for start in starts.values() for change in tree.changes(objects, own, start["start_tree"])
    }
    made = changes.made(objects, own, run["workspace_tree"])
    return list(
        islice(
            ((c.path, c.after) for c in made if c.after and c.after.is_file and c.path not in telling), most
        )
    )


def rate(store: Store, run: str, author: str, rating: int, comment: str) -> None:
    if rating not in RATINGS or not 0 < len(author.strip()) <= 200 or len(comment) > 4000:
        raise InputError(
            "a rating needs your name, a number from 1 to 5, and at most 4,000 characters of comment"
        )
    with store.writing(), store.ledger.locked():
        store.index.sync()
        if any(earlier["author"] == author.strip() for earlier in amendments.ratings_of(store, run)):
            raise InputError(f"{author.strip()} has rated this work already, and so has seen whose it is")
        record = RatingRecord(
            run=find.run(store, run)["run"], author=author.strip(), rating=rating, comment=comment.strip()
        )
        store.append(("rating", record))
