"""The commands for getting started: `runner demo`, `init` and `doctor`."""

import os
import re
import shlex
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from runner import terminal
from runner.commands.episodes import conclude
from runner.options import AsJson, Jobs, NewDir, StoreDir, open_store
from versions.errors import InputError

EXAMPLES = Path(__file__).parent.parent / "examples"


def _copy_example(name: str, target: Path) -> None:
    # Installers add bytecode and may drop modes, and neither must change an example's hash.
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(
        EXAMPLES / name, target, ignore=ignored, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    settings = target / "benchmark.toml"
    text = settings.read_bytes()
    if b"../tiny-harness" in text:  # several examples share it; a copy gets its own
        shutil.copytree(
            EXAMPLES / "tiny-harness", target / "harness", ignore=ignored, copy_function=shutil.copyfile
        )
        settings.write_bytes(text.replace(b"../tiny-harness", b"harness"))
    for path in [target, *target.rglob("*")]:
        if path.is_dir() or path.read_bytes().startswith(b"#!"):
            path.chmod(0o755)


def demo(jobs: Jobs = None, store_dir: StoreDir = None, as_json: AsJson = False) -> None:
    """Run a small benchmark with scripted agents. It needs no key."""
    import tempfile

    from episodes.running import episode
    from episodes.running.planning.plan import Choice
    from runner import progress

    store = open_store(store_dir)
    terminal.note(
        "These agents are scripted: shell scripts that pass, fail, crash and hang. No model takes part."
    )
    with tempfile.TemporaryDirectory() as folder, progress.watcher() as watcher:
        _copy_example("demo", Path(folder))
        ending = episode.start(store, folder, Choice(), episode.RunOptions(jobs), watcher)
    conclude(store, ending, store_dir, as_json)
    if not as_json:
        terminal.out("\nNext:")
        steps = [
            ("view", "browse these runs"),
            ("show latest", "look at one here"),
            ("verify", "check the ledger"),
        ]
        terminal.table(
            (),
            [
                *(("", terminal.command(w, store_dir), why) for w, why in steps),
                ("", "runner init DIR", "start your own benchmark"),
            ],
        )


def init(
    folder: NewDir,
    example: Annotated[str, Option(metavar="NAME", help="The shipped example to start from.")] = "starter",
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Write a benchmark that runs as it is."""
    from versions.importers.folders import new_folder

    if example not in (shipped := sorted(path.parent.name for path in EXAMPLES.glob("*/benchmark.toml"))):
        raise InputError(f"there is no example `{example}`; choose from {', '.join(shipped)}")
    name = re.sub(r"[^\w.-]+", "-", folder.resolve().name).strip("-")[:100] or example
    with new_folder(folder) as draft:
        _copy_example(example, draft)
        settings = draft / "benchmark.toml"
        settings.write_bytes(
            settings.read_bytes().replace(f'name = "{example}"'.encode(), f'name = "{name}"'.encode(), 1)
        )
    if as_json:
        return terminal.emit({"name": name, "folder": folder})
    terminal.out(f"Wrote the benchmark `{name}` to {folder}. Next:")
    return terminal.indented(
        "\n".join(
            terminal.command(f"{verb} {shlex.quote(str(folder))}", store_dir)
            for verb in ("validate", "episode")
        ),
        "  ",
    )


def doctor(
    fix: Annotated[
        bool, Option("--fix", help="Install missing packages, and on Ubuntu an AppArmor profile.")
    ] = False,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Try each promise of the jail on this host, and name the remedy for what fails."""
    from episodes.running.preflight import doctor as diagnostics

    if fix and (with_profile := diagnostics.fix(terminal.note)):
        os.execv(with_profile, ["runner", "doctor", *(["--json"] if as_json else [])])
    findings = diagnostics.findings()
    ok = all(finding.status != "failed" for finding in findings)
    if as_json:
        terminal.emit({"ok": ok, "checks": [asdict(finding) for finding in findings]})
    else:
        terminal.table((), [(finding.status, finding.promise, finding.detail) for finding in findings])
        for remedy in dict.fromkeys(finding.fix for finding in findings if finding.fix):
            terminal.out(f"fix: {remedy}")
    raise Exit(0 if ok else 3)
