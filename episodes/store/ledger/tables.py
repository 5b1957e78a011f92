"""The schema of the ledger's SQLite index, and how each kind of record updates it."""

import contextlib
import sqlite3
from collections.abc import Mapping
from typing import Any

import orjson

from episodes.records import outcome, scoring
from episodes.records.exclusion import Exclusion
from episodes.records.kinds import Episode, Line, Revision
from episodes.records.run import (
    Judgement,
    Run,
    as_first_recorded,
    cost_of,
    counts_uncorrected,
    grader_of,
    has_unknown_cost,
    total_tokens,
)

SCHEMA_NUMBER = 7
SCHEMA = """
CREATE TABLE position (start, seq, hash);
INSERT INTO position VALUES (0, 0, '');
CREATE TABLE versions (id TEXT PRIMARY KEY, seq, name, number, doc);
CREATE TABLE rosters (version TEXT PRIMARY KEY, seq, at, doc);
CREATE TABLE builds (recipe TEXT PRIMARY KEY, doc);
CREATE TABLE episodes (id TEXT PRIMARY KEY, seq, version, changed, doc);
CREATE TABLE reused (episode, seq, PRIMARY KEY (episode, seq)) WITHOUT ROWID;
CREATE INDEX reused_by_run ON reused (seq);
CREATE INDEX episodes_by_version ON episodes (version, seq);
CREATE INDEX episodes_by_seq ON episodes (seq);
CREATE TABLE runs (
    seq INTEGER PRIMARY KEY, id TEXT UNIQUE, episode, version, task, agent, condition, state, outcome, scored,
    wall_ms, tokens, cost_usd, fills, attempt, ended, voided, original, by_hand, cost_unknown, grader, fingerprint,
    score, original_score, flags
);
CREATE TABLE run_docs (seq INTEGER PRIMARY KEY, doc);
CREATE INDEX runs_by_episode ON runs (episode, fills, cost_usd, cost_unknown);
CREATE INDEX runs_by_version ON runs (version);
CREATE INDEX runs_by_task ON runs (task);
CREATE INDEX runs_by_agent ON runs (agent);
CREATE INDEX runs_by_outcome ON runs (outcome, scored, voided);
CREATE INDEX runs_by_time ON runs (wall_ms);
CREATE INDEX runs_by_tokens ON runs (tokens);
CREATE INDEX runs_by_cost ON runs (cost_usd);
CREATE INDEX unfinished_runs ON runs (episode) WHERE state != 'graded';
CREATE TABLE revisions (seq, run, action, doc);
CREATE INDEX revisions_by_action ON revisions (action);
CREATE INDEX revisions_by_run ON revisions (run);
CREATE TABLE ratings (seq INTEGER PRIMARY KEY, run, author, doc);
CREATE INDEX ratings_by_run ON ratings (run);
"""
_FRAME = ("format", "kind", "seq", "prev", "seal", "at")
# All that a revision can change.
JUDGEMENT = ("outcome", "score", "scored", "voided", "flags", "checks", "graded_by")
_VOID: Judgement = {"voided": True, "scored": False}


def clear(db: sqlite3.Connection) -> None:
    for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        db.execute(f"DELETE FROM {table}")
    db.execute("INSERT INTO position VALUES (0, 0, '')")


def fields(record: Mapping[str, object]) -> Any:
    """Returns a record without the keys that the ledger added. Its type is that of the record's kind."""
    return {key: value for key, value in record.items() if key not in _FRAME}


def try_out(records: list[Line]) -> None:
    """Raises ValueError or KeyError unless the index could take these records."""
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript(SCHEMA)
        writer = Writer(db)
        try:
            for record in records:
                writer.apply(record)
            writer.flush()
        except sqlite3.Error as error:
            raise ValueError(error) from None


def _judgement(source: Mapping[str, object], whole: bool = True) -> Judgement:
    """Returns the keys that a revision can change. With `whole`, those that are absent become None."""
    kept: Any = {key: source.get(key) for key in JUDGEMENT if whole or key in source}
    judgement: Judgement = kept
    return judgement


class Writer:
    """Applies records to the index, merging each run's `started`, `executed`, `graded` and revisions."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._runs: dict[str, Run] = {}
        self._seq = 0  # of the last record

    def apply(self, record: Line) -> None:
        kind, seq = record["kind"], record["seq"]
        self._seq = seq
        doc = fields(record) | {"at": record["at"], "seq": seq}
        match kind:
            case "version":
                self._put("versions", doc["version"], seq, doc["name"], doc["number"], doc=doc)
            case "roster":
                sql = "SELECT max(coalesce(max(at), ''), ?) FROM rosters WHERE version = ?"
                # A bundle's roster may be older than the one here.
                [(last_frozen,)] = self._db.execute(sql, (doc["at"], doc["version"]))
                self._put("rosters", doc["version"], seq, last_frozen, doc=doc)
            case "build":
                self._put("builds", doc["recipe"], doc=doc)
            case "episode":
                reused = doc.pop("reused", [])
                self._put_episode(
                    doc | {"progress": [], "reused_runs": len(reused), "excluded": {}, "skipped": {}}
                )
                self._reuse(doc["episode"], reused)
            case "progress":
                episode: Episode = self._get("SELECT doc FROM episodes WHERE id = ?", doc.pop("episode"))
                for voided in doc.pop("redo", ()):
                    self._run(voided).update({"redone": True, **_VOID})
                episode["progress"].append(doc)
                self._put_episode(episode)
            case "exclusion":
                exclusion = fields(record)
                self._exclude(exclusion.pop("episode"), exclusion, exclusion.pop("skipped"))
            case "started":
                self._runs[doc["run"]] = doc | {"state": kind, "revision": 0, "voided": False}
                if self._follows_a_void(doc.get("retry_of")):
                    self._runs[doc["run"]]["stands_in"] = True
            case "executed":  # grading adds flags, and grading again starts from these
                run = self._advance(record)
                run["execution_flags"] = run["flags"]
            case "graded":
                run = self._advance(record)
                run["score"] = scoring.score_of(run)
            case "revision":
                self._revise(doc)
            case "regrade":
                exclusions, revisions = doc.pop("excluded", []), doc.pop("revisions")
                self._readmit(doc["episode"], {self._run(each["run"])["task"] for each in revisions})
                for revision in revisions:
                    self._revise(doc | revision)
                for each in exclusions:
                    self._exclude(doc["episode"], each, skipped=0, is_a_regrade=True)
            case "curve":
                kept = fields(record)
                self._run(kept.pop("run")).setdefault("curves", []).append(kept)
            case "rating":
                self._put("ratings", seq, doc["run"], doc["author"], doc=doc)
        if len(self._runs) > 1000:
            self.flush()

    def _put_episode(self, episode: Episode) -> None:
        self._put("episodes", episode["episode"], episode["seq"], episode["version"], self._seq, doc=episode)

    def _exclude(self, name: str, exclusion: Exclusion, skipped: int, is_a_regrade: bool = False) -> None:
        """Takes a task out of an episode's scores. Runs that it reused go on counting in their own episodes."""
        episode: Episode = self._get("SELECT doc FROM episodes WHERE id = ?", name)
        task, reason = exclusion["task"], exclusion["reason"]
        episode["excluded"][task] = exclusion
        if skipped:
            episode["skipped"][task] = skipped
        self._put_episode(episode)
        self.flush()
        of_task = "SELECT seq FROM runs WHERE task = ?"
        self._db.execute(f"DELETE FROM reused WHERE episode = ? AND seq IN ({of_task})", (name, task))
        graded = "SELECT id FROM runs WHERE episode = ? AND task = ? AND state = 'graded'"
        for (run_id,) in self._db.execute(graded, (name, task)).fetchall():
            run = self._runs[run_id] = outcome.excluded(self._run(run_id), reason)
            if not is_a_regrade and "original" in run:
                run["original"] = outcome.excluded(run["original"], reason)

    def _readmit(self, name: str, tasks: set[str]) -> None:
        """Drops the exclusions of tasks that have new checks."""
        episode: Episode = self._get("SELECT doc FROM episodes WHERE id = ?", name)
        episode["excluded"] = {task: each for task, each in episode["excluded"].items() if task not in tasks}
        self._put_episode(episode)

    def _reuse(self, episode: str, runs: list[str]) -> None:
        if runs:
            self.flush()
            sql = "INSERT INTO reused SELECT ?, seq FROM runs WHERE id IN (SELECT value FROM json_each(?))"
            if self._db.execute(sql, (episode, orjson.dumps(runs).decode())).rowcount != len(runs):
                raise KeyError("a reused run")

    def _follows_a_void(self, retry_of: str | None) -> bool:
        try:
            earlier = self._run(retry_of) if retry_of else None
        except KeyError:
            return False
        return bool(earlier and (earlier.get("redone") or earlier.get("stands_in")))

    def _advance(self, record: Line) -> Run:
        run = self._run(record["run"])
        run.update(fields(record))
        run["state"] = "graded" if record["kind"] == "graded" else "executed"
        return run

    def _revise(self, revision: Revision) -> None:
        run = self._run(revision["run"])
        revision["before"] = _judgement(run)
        run.setdefault("original", revision["before"])
        run.update({**_judgement(revision["changes"], whole=False), "revision": revision["revision"]})
        if "outcome" in revision["changes"]:
            run["score"] = scoring.score_of(revision["changes"])
        if run.get("redone"):  # another store may have reinstated it, and no place may count twice
            run.update({**_VOID})
        revision["after"] = _judgement(run)
        self._put("revisions", revision["seq"], run["run"], revision["action"], doc=revision)

    def _run(self, run: str) -> Run:
        if run not in self._runs:
            self._runs[run] = self._get("SELECT doc FROM runs JOIN run_docs USING (seq) WHERE id = ?", run)
        return self._runs[run]

    def _get(self, sql: str, key: str) -> Any:
        if not (row := self._db.execute(sql, (key,)).fetchone()):
            raise KeyError(key)
        return orjson.loads(row[0])

    def _put(self, table: str, *columns: object, doc: object) -> None:
        self._db.execute(
            f"REPLACE INTO {table} VALUES ({'?, ' * len(columns)}?)", (*columns, orjson.dumps(doc))
        )

    def flush(self) -> None:
        runs = self._runs.values()
        self._db.executemany(f"REPLACE INTO runs VALUES ({', '.join('?' * 25)})", map(_columns, runs))
        self._db.executemany(
            "REPLACE INTO run_docs VALUES (?, ?)", ((run["seq"], orjson.dumps(run)) for run in runs)
        )
        self._db.executemany(
            "UPDATE episodes SET changed = ? WHERE id = ?",
            ((self._seq, episode) for episode in {run["episode"] for run in runs}),
        )
        self._db.executemany(
            "UPDATE episodes SET changed = ? WHERE id IN (SELECT episode FROM reused WHERE seq = ?)",
            ((self._seq, run["seq"]) for run in runs if run["revision"]),
        )
        self._runs = {}


def _columns(run: Run) -> tuple[object, ...]:
    fills = run["state"] == "graded" and outcome.fills_its_slot(run)  # even if it was voided, until redone
    return (
        run["seq"],
        run["run"],
        run["episode"],
        run["version"],
        run["task"],
        run["agent"],
        run["condition"],
        run["state"],
        run.get("outcome"),
        run.get("scored"),
        run.get("wall_ms"),
        total_tokens(run),
        cost_of(run),
        fills,
        run["attempt"],
        run.get("ended"),
        run["voided"],
        as_first_recorded(run)["outcome"] if counts_uncorrected(run) else None,
        "by_hand" in run.get("flags", ()),
        has_unknown_cost(run),
        grader_of(run),
        run.get("fingerprint"),
        run.get("score"),
        as_first_recorded(run).get("score"),
        orjson.dumps(run.get("flags", [])).decode(),
    )
