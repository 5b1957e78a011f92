"""The commands that summarise and judge results: `runner report`, `gate` and `leaderboard`."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from runner import terminal
from runner.options import VIEWER_PORT, AsJson, Episode, StoreDir, open_store
from versions.config.location import benchmark_toml
from versions.errors import InputError

if TYPE_CHECKING:
    from episodes.analysis.report_types import Report
    from episodes.analysis.tables.table import Table
    from episodes.store import Store

_LOCAL_VIEWER = f"http://127.0.0.1:{VIEWER_PORT}"

Against = Annotated[
    str | None,
    Option(metavar="EPISODE", help="Compare each arm with itself in this earlier episode, of any version."),
]
Viewer = Annotated[
    str | None,
    Option(
        metavar="URL",
        help="The viewer or published site to which Markdown links runs. Default: this machine's.",
    ),
]


def report(
    target: Annotated[
        str | None, Argument(metavar="EPISODE|VERSION", help="A version pools its episodes.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="NAME", help="The condition or agent to compare with. Default: the first.")
    ] = None,
    against: Against = None,
    markdown: Annotated[bool, Option("--markdown", help="Print the tables as Markdown.")] = False,
    csv: Annotated[bool, Option("--csv", help="Print one table as CSV.")] = False,
    viewer: Viewer = None,
    check: Annotated[
        Path | None,
        Option(metavar="FILE", help="Fail if a table in this Markdown file no longer matches the store."),
    ] = None,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Pass rates or scores, comparisons between arms, and claims."""
    from episodes.analysis.tables import markdown_report, report_tables
    from episodes.views import spreadsheet

    store = open_store(store_dir)
    if check:
        return _check(store, check, target, baseline, against, as_json)
    if target is None:
        raise InputError("name an episode or a version", "runner report latest")
    found = _report(store, target, baseline, against)
    if as_json:
        terminal.emit(found)
    elif markdown:
        terminal.out(markdown_report.markdown(found, _links_to(viewer, against)))
    elif csv:
        sys.stdout.writelines(map(terminal.harmless, spreadsheet.lines(report_tables.csv_rows(found))))
    else:
        terminal.out(
            f"{found['label']}, {'episode' if found['episode'] else 'episodes'} {' '.join(found['episodes']) or 'none'}"
        )
        for sentence in found["never_used"]:
            terminal.out(f"\n{sentence}")
        _print(report_tables.of_report(found), found["warnings"])
        for flaky in found["flaky_tasks"]:
            terminal.table((), [(f"flaky in {flaky['task']}:", test) for test in flaky["tests"]])
        if "against" in found and (flipped := found["against"]["flipped"]):
            page = f"episodes/{found['episode']}/report?against={found['against']['episode']}"
            terminal.out(f"\nTo see a run: {terminal.command('show ' + flipped[0]['runs'][0], store_dir)}")
            terminal.out(
                f"With links, in the viewer: {(_links_to(viewer, against) or '').rstrip('/')}/{page}"
            )
    return None


def _report(store: "Store", target: str, baseline: str | None, earlier: str | None) -> "Report":
    from episodes.analysis import against
    from episodes.analysis import report as reporting
    from episodes.store import find

    if earlier is None:
        return reporting.build_report(store, find.episode_or_version(store, target), baseline)
    if baseline is not None:
        raise InputError("with --against each arm's baseline is its earlier self, so it takes no --baseline")
    return against.compare_episodes(store, find.episode(store, target), find.episode(store, earlier))


def _links_to(viewer: str | None, against: str | None) -> str | None:
    if viewer is not None and not re.fullmatch(r"https?://[^\s()<>|\\]+", viewer):
        raise InputError("--viewer must be an http or https address, with no space or bracket")
    return viewer or (_LOCAL_VIEWER if against else None)


def _print(tables: Sequence["Table"], warnings: Sequence[str]) -> None:
    for table in tables:
        terminal.out(f"\n{table.title}")
        terminal.table(table.header, table.rows)
    terminal.out("".join(f"\n{warning}" for warning in warnings))


def _check(
    store: "Store", file: Path, target: str | None, baseline: str | None, against: str | None, as_json: bool
) -> None:
    from episodes.analysis.tables import markdown_report
    from versions import text

    content = text.read(file, 16 << 20)
    whole = [markdown_report.Block(target, baseline, against, content, is_marked=False)] if target else []
    results = [
        markdown_report.stale(block, _report(store, block.target, block.baseline, block.against))
        for block in list(markdown_report.blocks(content)) or whole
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
    against: Against = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML here.")] = None,
    summary: Annotated[
        Path | None, Option("--summary", metavar="FILE", help="Write a Markdown summary here.")
    ] = None,
    viewer: Viewer = None,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Exit 1 unless an episode's claims and red lines all held, and no arm is shown to be worse than before."""
    from episodes.analysis import gate as gating
    from episodes.analysis import report_warnings
    from episodes.analysis.tables import report_tables, table
    from episodes.store import find, status

    store, links = open_store(store_dir), _links_to(viewer, against)
    judged = find.episode(store, episode)
    if against is None:
        found, since, warnings = gating.verdicts(store, judged), [], report_warnings.of_reuse(store, judged)
    else:
        compared = _report(store, judged["episode"], None, against)
        found = gating.decided(status.episode_status(store, judged), compared["verdicts"])
        found["against"], since, warnings = (
            compared["against"],
            report_tables.since(compared["against"]),
            compared["warnings"],
        )
    title = f"{found['label']}, episode {found['episode']} ({found['purpose']}, {found['status']}): the gate {'passed' if found['ok'] else 'failed'}"
    if junit:
        junit.write_bytes(gating.junit(found))
    if summary:
        tables = [report_tables.verdicts(found["verdicts"])._replace(title=title), *since]
        parts = [
            *(table.markdown(each, links) for each in tables),
            *(f"{table.escaped(w)}\n" for w in warnings),
        ]
        summary.write_text("\n".join(parts), encoding="utf-8")
    if as_json:
        terminal.emit(found)
    else:
        terminal.out(title if found["verdicts"] else f"{title}. Its plan has no claim or red line.")
        for verdict in found["verdicts"]:
            terminal.table((), [(verdict["verdict"], f"{verdict['text']}: {verdict['detail']}")])
            for run in (find.run(store, name) for name in verdict["runs"]):
                terminal.out(
                    f"    {run['run']}  {run['task']}  {run['agent']}  {run['condition']}  #{run['attempt']}"
                )
        if since or warnings:
            _print(since, warnings)
    raise Exit(0 if found["ok"] else 1)


def leaderboard(
    bench: Annotated[
        str, Argument(metavar="BENCH", help="A benchmark's name or folder, or a version such as shop@3.")
    ],
    markdown: Annotated[bool, Option("--markdown", help="Print the tables as Markdown.")] = False,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Rank every arm that a benchmark has had, on the tasks of its current version."""
    from episodes.analysis import leaderboard as ranking
    from episodes.analysis.tables import leaderboard_tables, table
    from episodes.store import catalog

    store = open_store(store_dir)
    board = ranking.build_leaderboard(store, catalog.current_or_given(store, _name_of(bench)))
    tables = leaderboard_tables.tables(board)
    if as_json:
        terminal.emit(board)
    elif not tables:
        terminal.out(f"{board['benchmark']} has no scored run yet. Rehearsals and validations don't count.")
    elif markdown:
        terminal.out(
            "\n".join([*map(table.markdown, tables), *(f"{table.escaped(w)}\n" for w in board["warnings"])])
        )
    else:
        _print(tables, board["warnings"])


def _name_of(bench: str) -> str:
    """Returns the name of the benchmark in a folder, or else what was given."""
    path = benchmark_toml(bench)
    if not path.exists():
        return bench
    from episodes.build.freezing import KINDS
    from versions.config import benchmark_spec

    return benchmark_spec.load(path, KINDS).name
