"""Prints the output of `runner show`: a run's outcome, checks, revisions, changed files and transcript."""

from episodes.analysis.stats import entropy
from episodes.records import interference, labels, outcome
from episodes.records.run import Run
from episodes.store import Store, amendments, find
from episodes.transcript import read
from episodes.transcript.events import Event
from episodes.views import published, run_changes
from runner import terminal
from versions import units
from versions.files.objects import Objects

_BRIEF_BYTES, _FULL_BYTES = 4000, 1 << 30
_BRIEF_TESTS = 10
_BRIEF_FILES = 40


def show(store: Store, run: Run, full: bool, raw: bool) -> None:
    limit = _FULL_BYTES if full else _BRIEF_BYTES
    _facts(store, run)
    _checks(store.objects, run, limit)
    _revisions(store, run)
    _files(store.objects, run, None if full else _BRIEF_FILES)
    _transcript(store.objects, run, limit, raw)
    for path, entry in published.logs(store.objects, run):
        _heading(f"Log {path}" + ("  (its beginning; --full shows all)" if entry.size > limit else ""))
        terminal.indented(store.objects.text(entry.hash, min(entry.size, limit)), "  ")


def _heading(text: str) -> None:
    terminal.out(f"\n{text}")


def _facts(store: Store, run: Run) -> None:
    measures = f"{units.show_time(run.get('wall_ms'))} wall, {units.show_time(run.get('cpu_ms'))} CPU"
    code = "" if run.get("exit_code") is None else f", code {run['exit_code']}"
    toolchain = f", toolchain {'pinned' if run['pinned'] else 'unpinned'}" if "pinned" in run else ""
    rows = [
        ("run", run["run"]),
        ("outcome", run.get("outcome")),
        ("score", labels.score(run)),
        ("why", outcome.why(run)),
        ("fault", run.get("fault")),
        ("notes", " ".join(labels.marks(run))),
        ("task", f"{run['task']}, attempt {run['attempt']} by {labels.arm(run)}"),
        ("version", f"{find.label(find.version(store, run['version']))}  {run['version']}"),
        ("episode", run["episode"]),
        ("retry of", run.get("retry_of")),
        ("fork of", f"{run['fork']['parent']}, after turn {run['fork']['turn']}" if "fork" in run else None),
        ("ended", run.get("ended") and f"{run['ended']}{code}"),
        ("took", f"{measures}, {units.show_size(run.get('peak_memory_bytes'))} of memory at most"),
        ("host", run.get("host") and f"{run['host']}{toolchain}"),
        ("commit", labels.checkout(run.get("checkout"))),
        *_model_facts(run),
        ("used", published.use_in_words(store.objects, run)),
        ("input", run.get("input_hash")),
        ("workspace", run.get("workspace_tree")),
    ]
    terminal.table((), [row for row in rows if row[1]])


def _model_facts(run: Run) -> list[tuple[str, str | None]]:
    if not (usage := run.get("usage")):
        return []
    tokens_in, cached = units.show_count(usage["input_tokens"]), units.show_count(usage["cached_tokens"])
    tokens = f"{tokens_in} tokens in ({cached} cached), {units.show_count(usage['output_tokens'])} out"
    process = entropy.with_entropy(run)
    faults = ", ".join(
        f"{entropy.LABELS[name]} {part:.2f}"
        for name, part in ((process or {}).get("entropy_parts") or {}).items()
    )
    activity = run.get("activity") or {}
    parts = [
        f"{units.show_time(ms)} {name.removesuffix('_ms')}"
        for name, ms in (activity.get("time") or {}).items()
    ]
    return [
        (
            "model",
            " ".join(
                filter(None, [run.get("model"), run.get("effort"), f"through {run.get('harness_kind')}"])
            ),
        ),
        (
            "usage",
            f"{units.show_count(usage['requests'])} requests, {tokens}, {units.show_cost(usage['cost_usd'])}",
        ),
        (
            "activity",
            f"{activity.get('turns')} turns, {activity.get('tool_calls')} tool calls" if activity else None,
        ),
        ("time", ", ".join(parts)),
        (
            "entropy",
            process
            and process["entropy"] is not None
            and f"{process['entropy']:.1f} of 10, lower is better: {faults}"
            or None,
        ),
    ]


def _checks(objects: Objects, run: Run, limit: int) -> None:
    if run.get("checks"):
        _heading("Checks")
    for check in run.get("checks", []):
        verdict = "pass" if check["passed"] else "timeout" if check["timed_out"] else "fail"
        notes = [labels.reward(check), check["detail"], "" if check["blocker"] else "not a blocker"]
        terminal.table((), [("", verdict, check["name"], "; ".join(filter(None, notes)))])
        for name, number in objects.get_json(doc) if (doc := check.get("scores_doc")) else ():
            terminal.indented(f"{name}: {units.show_score(number, exact=True)}", " " * 8)
        if protected := check.get("protected_doc"):
            terminal.indented(f"put back, as protected: {', '.join(objects.get_json(protected))}", " " * 8)
        if undone := check.get("undone_doc"):
            terminal.indented(
                f"put back, lest it steer the runner: {', '.join(objects.get_json(undone))}", " " * 8
            )
        for found in objects.get_json(doc) if (doc := check.get("interference_doc")) else ():
            terminal.indented(interference.sentence(found), " " * 8)
        if not check["passed"] and (listed := check.get("tests_doc")):
            tests = [test for test in objects.get_json(listed) if test["status"] != "passed"]
            for test in tests if limit == _FULL_BYTES else tests[:_BRIEF_TESTS]:
                terminal.indented(f"{test['status']}: {test['name']}", " " * 8)
        if (
            (blob := check.get("output_blob"))
            and (size := objects.size(blob))
            and (not check["passed"] or limit == _FULL_BYTES)
        ):
            if size > limit:
                terminal.indented(f"(the last {limit:,} of {size:,} bytes; --full shows all)", " " * 8)
            terminal.indented(objects.text(blob, min(size, limit), max(size - limit, 0)), " " * 8)


def _revisions(store: Store, run: Run) -> None:
    if revisions := amendments.revisions_of(store, run["run"]):
        _heading("Revisions")
        terminal.table(
            (),
            [
                ("", r["revision"], r["author"], labels.summary(r), r["reason"], r.get("note") or "")
                for r in revisions
            ],
        )


def _files(objects: Objects, run: Run, limit: int | None) -> None:
    if not run.get("workspace_tree"):
        return
    files = run_changes.of_run(objects, run).files
    rows = [
        ("", each.change, f"{each.path}  {f'from {each.renamed_from}' if each.renamed_from else each.detail}")
        for each in files[:limit]
    ]
    skipped = published.skipped(objects, run)
    rows += [("", "skipped", f"{entry['path']} ({entry['reason']})") for entry in skipped["first"][:limit]]
    _heading("Files" if rows else "No file changed.")
    terminal.table((), rows)
    if more := len(files) + skipped["count"] - len(rows):
        terminal.out(f"  and {more:,} more")


def _transcript(objects: Objects, run: Run, limit: int, raw: bool) -> None:
    transcript, printed = read.read_transcript(objects, run), 0
    for number, event in enumerate(transcript.printed.pieces() if raw else transcript.events()):
        if number == 0:
            _heading("Transcript")
        clock = f"{event.start_ms / 1000:9.3f} "
        if event.kind == "context" and limit != _FULL_BYTES:
            continue
        if event.kind != "output":
            _event(event, clock, limit // 5)
        elif printed <= limit:
            terminal.indented(event.text[: limit - printed], f"{clock}{event.name[3:]}  ")
            if (printed := printed + len(event.text)) > limit:
                terminal.out("  (more was printed; --full shows all)")
        elif not transcript.conversation or event.start_ms > transcript.conversation[-1].start_ms:
            break


def _event(event: Event, clock: str, limit: int) -> None:
    margin = "" if event.thread == "main" else f"[{event.thread}] "
    took = units.show_time(event.duration_ms) if event.duration_ms else ""
    tokens = f"{event.tokens['input']:,} in, {event.tokens['output']:,} out" if event.tokens else ""
    notes = ", ".join(filter(None, ["" if event.status == "ok" else event.status, took, tokens]))
    terminal.out(f"{clock}{margin}{event.kind} {event.name}".rstrip() + (f"  ({notes})" if notes else ""))
    parts = (
        ("~ ", event.reasoning),
        ("> ", event.commentary),
        ("$ ", event.brief_arguments),
        ("", event.text),
    )
    for sign, text in parts:
        if text:
            more = f"… ({len(text) - limit:,} more characters)" if len(text) > limit else ""
            terminal.indented(text[:limit] + more, " " * 12 + sign)
