"""Blind review: what a reviewer may see of a run, and the ratings that they give. Ratings change no outcome."""

from itertools import islice

from episodes.store import Store, find
from episodes.workspace import changes
from versions import tree
from versions.errors import InputError
from versions.objects import Json, Objects

RATINGS = (1, 2, 3, 4, 5)
_WAITING = """
FROM runs WHERE scored AND ended IS NOT NULL AND agent NOT IN ('reference', 'noop') AND episode = coalesce(?1, episode)
AND NOT EXISTS (SELECT 1 FROM ratings WHERE run = runs.id AND author = coalesce(?2, author))
"""


def draw(store: Store, episode: str | None, reviewer: str | None) -> str | None:
    """A run, at random, that this reviewer (or with none, anyone) has not rated."""
    return next(
        (
            row[0]
            for row in store.index.rows(f"SELECT id {_WAITING} ORDER BY random() LIMIT 1", episode, reviewer)
        ),
        None,
    )


def visible_files(objects: Objects, run: Json, most: int = 12) -> list[tuple[bytes, tree.Entry]]:
    """What the agent wrote, without any path that only some conditions have."""
    starts = objects.get_json(run["version"])["tasks"][run["task"]]["starts"]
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
        if store.index.rows("SELECT 1 FROM ratings WHERE run = ? AND author = ?", run, author.strip()):
            raise InputError(f"{author.strip()} has rated this work already, and so has seen whose it is")
        store.append(
            (
                "rating",
                {
                    "run": find.run(store, run)["run"],
                    "author": author.strip(),
                    "rating": rating,
                    "comment": comment.strip(),
                },
            )
        )


def ratings(store: Store, run: str) -> list[Json]:
    return store.index.docs("SELECT doc FROM ratings WHERE run = ? ORDER BY seq", run)
