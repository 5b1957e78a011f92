"""report, gate."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from runner import terminal
from runner.options import AsJson, Episode, StoreDir, open_store
from versions.errors import InputError

if TYPE_CHECKING:
    from episodes.store import Store


def report(
    target: Annotated[
        str | None, Argument(metavar="EPISODE|VERSION", help="A version pools its episodes.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="NAME", help="The condition or agent to compare with. Default: the first.")
    ] = None,
    form: Annotated[Literal["text", "markdown", "csv", "json"], Option("--format")] = "text",
    markdown: Annotated[bool, Option("--markdown", help="Short for --format markdown.")] = False,
    csv: Annotated[bool, Option("--csv", help="Short for --format csv.")] = False,
    check: Annotated[
        Path | None,
        Option(metavar="FILE", help="Fail if a table in this Markdown file no longer matches the store."),
    ] = None,
    store: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Pass rates, comparisons between arms, and claims."""
    from episodes.analysis import layout
    from episodes.analysis import report as reporting
    from episodes.exchange import spreadsheet
    from episodes.store import find

    kept = open_store(store)
    if check:
        return _check(kept, check, target, baseline, as_json)
    if target is None:
        raise InputError("name an episode or a version", "runner report latest")
    found = reporting.of(kept, find.episode_or_version(kept, target), baseline)
    if as_json or form == "json":
        terminal.emit(found)
    elif markdown or form == "markdown":
        terminal.out(layout.markdown(found))
    elif csv or form == "csv":
        sys.stdout.writelines(map(terminal.harmless, spreadsheet.lines(layout.csv_rows(found))))
    else:
        terminal.out(
            f"{found['label']}, {'episode' if found['episode'] else 'episodes'} {' '.join(found['episodes']) or 'none'}"
        )
        for table in layout.tables(found, found["verdicts"]):
            terminal.out(f"\n{table.title}")
            terminal.table(table.header, table.rows)
        terminal.out("".join(f"\n{warning}" for warning in found["warnings"]))
    return None


def _check(kept: "Store", file: Path, target: str | None, baseline: str | None, as_json: bool) -> None:
    from episodes.analysis import layout
    from episodes.analysis import report as reporting
    from episodes.store import find
    from versions import text

    content = text.read(file, 16 << 20)
    blocks = [
        (m["id"], m["baseline"] and bytes.fromhex(m["baseline"]).decode(errors="replace"), m["body"], True)
        for m in layout.MARKED.finditer(content)
    ]
    results = [
        layout.stale(body, reporting.of(kept, find.episode_or_version(kept, reference), against), marked)
        for reference, against, body, marked in blocks
        or ([(target, baseline, content, False)] if target else [])
    ]
    if all(result is None for result in results):
        raise InputError(
            f"{file} holds no table made by `report`",
            "paste in the output of: runner report EPISODE --markdown",
        )
    problems = [problem for result in results for problem in result or ()]
    if as_json:
        terminal.emit({"ok": not problems, "problems": problems})
    else:
        terminal.out("\n".join(problems) or f"{file} matches the store.")
    raise Exit(1 if problems else 0)


def gate(
    episode: Episode,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML here.")] = None,
    summary: Annotated[
        Path | None, Option("--summary", "--markdown", metavar="FILE", help="Write a Markdown summary here.")
    ] = None,
    store: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Exit 1 unless an episode's claims and red lines all held."""
    from episodes.analysis import gate as gating
    from episodes.analysis import layout
    from episodes.store import find

    kept = open_store(store)
    found = gating.verdicts(kept, find.episode(kept, episode))
    table = layout.verdicts(found["verdicts"])
    title = f"{found['label']}, episode {found['episode']} ({found['purpose']}, {found['status']}): the gate {'passed' if found['ok'] else 'failed'}"
    if junit:
        junit.write_bytes(gating.junit(found))
    if summary:
        summary.write_text(layout.markdown_table(table._replace(title=title)), encoding="utf-8")
    if as_json:
        terminal.emit(found)
    else:
        terminal.out(title if table.rows else f"{title}. Its plan has no claim or red line.")
        for verdict in found["verdicts"]:
            terminal.table((), [(verdict["verdict"], f"{verdict['text']}: {verdict['detail']}")])
            for run in (find.run(kept, name) for name in verdict["runs"]):
                terminal.out(
                    f"    {run['run']}  {run['task']}  {run['agent']}  {run['condition']}  #{run['attempt']}"
                )
    raise Exit(0 if found["ok"] else 1)
