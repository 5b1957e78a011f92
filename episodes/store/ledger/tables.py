"""The index's tables, and what each kind of record does to them."""

import sqlite3

import orjson

from versions.objects import Json

SCHEMA_NUMBER = 1
SCHEMA = """
CREATE TABLE position (start, seq, hash);
INSERT INTO position VALUES (0, 0, '');
CREATE TABLE versions (id TEXT PRIMARY KEY, seq, name, number, doc);
CREATE TABLE rosters (version TEXT PRIMARY KEY, doc);
CREATE TABLE builds (recipe TEXT PRIMARY KEY, doc);
CREATE TABLE episodes (id TEXT PRIMARY KEY, seq, version, doc);
CREATE INDEX episodes_by_version ON episodes (version, seq);
CREATE INDEX episodes_by_seq ON episodes (seq);
CREATE TABLE runs (
    seq INTEGER PRIMARY KEY, id TEXT UNIQUE, episode, version, task, agent, condition, state, outcome, scored,
    wall_ms, tokens, cost_usd, fills, attempt, ended, voided, original, by_hand
);
CREATE TABLE run_docs (seq INTEGER PRIMARY KEY, doc);
CREATE INDEX runs_by_episode ON runs (episode, fills);
CREATE INDEX runs_by_version ON runs (version);
CREATE INDEX runs_by_task ON runs (task);
CREATE INDEX runs_by_agent ON runs (agent);
CREATE INDEX runs_by_outcome ON runs (outcome);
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
JUDGEMENT = ("outcome", "scored", "voided", "flags", "checks", "graded_by")  # all that a revision can change


def clear(db: sqlite3.Connection) -> None:
    for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        db.execute(f"DELETE FROM {table}")
    db.execute("INSERT INTO position VALUES (0, 0, '')")


def fields(record: Json) -> Json:
    return {key: value for key, value in record.items() if key not in _FRAME}


class Writer:
    """A run is its `started`, `executed` and `graded` records merged, with its revisions on top."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._runs: dict[str, Json] = {}

    def apply(self, record: Json) -> None:
        kind, seq = record["kind"], record["seq"]
        doc = fields(record) | {"at": record["at"], "seq": seq}
        match kind:
            case "version":
                self._put("versions", doc["version"], seq, doc["name"], doc["number"], doc=doc)
            case "roster":
                self._put("rosters", doc["version"], doc=doc)
            case "build":
                self._put("builds", doc["recipe"], doc=doc)
            case "episode":
                self._put("episodes", doc["episode"], seq, doc["version"], doc=doc | {"progress": []})
            case "progress":
                episode = self._get("SELECT doc FROM episodes WHERE id = ?", doc.pop("episode"))
                episode["progress"].append(doc)
                self._put("episodes", episode["episode"], episode["seq"], episode["version"], doc=episode)
            case "started":
                self._runs[doc["run"]] = doc | {"state": kind, "revision": 0, "voided": False}
            case "executed":  # grading adds flags, and grading again starts from these
                self._run(doc["run"]).update(fields(record), state=kind, execution_flags=doc["flags"])
            case "graded":
                self._run(doc["run"]).update(fields(record), state=kind)
            case "revision":
                self._revise(doc)
            case "regrade":
                for revision in doc.pop("revisions"):
                    self._revise(doc | revision)
            case "rating":
                self._put("ratings", seq, doc["run"], doc["author"], doc=doc)
        if len(self._runs) > 1000:
            self.flush()

    def _revise(self, revision: Json) -> None:
        run = self._run(revision["run"])
        before = {key: run.get(key) for key in JUDGEMENT}
        run.setdefault("original", before)
        run.update({key: value for key, value in revision["changes"].items() if key in JUDGEMENT})
        run["revision"] = revision["revision"]
        after = {key: run.get(key) for key in JUDGEMENT}
        self._put(
            "revisions",
            revision["seq"],
            run["run"],
            revision["action"],
            doc=revision | {"before": before, "after": after},
        )

    def _run(self, run: str) -> Json:
        if run not in self._runs:
            self._runs[run] = self._get("SELECT doc FROM runs JOIN run_docs USING (seq) WHERE id = ?", run)
        return self._runs[run]

    def _get(self, sql: str, key: str) -> Json:
        if not (row := self._db.execute(sql, (key,)).fetchone()):
            raise KeyError(key)
        return orjson.loads(row[0])  # type: ignore[no-any-return]

    def _put(self, table: str, *columns: object, doc: Json) -> None:
        self._db.execute(
            f"REPLACE INTO {table} VALUES ({'?, ' * len(columns)}?)", (*columns, orjson.dumps(doc))
        )

    def flush(self) -> None:
        runs = self._runs.values()
        self._db.executemany(f"REPLACE INTO runs VALUES ({', '.join('?' * 19)})", map(_columns, runs))
        self._db.executemany(
            "REPLACE INTO run_docs VALUES (?, ?)", ((run["seq"], orjson.dumps(run)) for run in runs)
        )
        self._runs = {}


def tokens(run: Json) -> int | None:
    usage = run.get("usage") or {}
    return None if usage.get("input_tokens") is None else int(usage["input_tokens"] + usage["output_tokens"])


def _columns(run: Json) -> tuple[object, ...]:
    keys = (
        "seq",
        "run",
        "episode",
        "version",
        "task",
        "agent",
        "condition",
        "state",
        "outcome",
        "scored",
        "wall_ms",
    )
    first = run.get("original", run)
    fills = run["state"] == "graded" and first["scored"]  # its place in the plan, even if it was voided later
    spent = tokens(run), (run.get("usage") or {}).get("cost_usd")
    since = run["attempt"], run.get("ended"), run["voided"], first["outcome"] if fills else None
    return (*map(run.get, keys), *spent, fills, *since, "by_hand" in run.get("flags", ()))
