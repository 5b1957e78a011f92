"""The `runner` command: its table of commands, and the one place where errors become exit codes."""

import errno
import gc
import os
import signal
import sys
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from runner import terminal
from runner.commands import (
    benchmarks,
    corrections,
    episodes,
    imports,
    models,
    records,
    reports,
    results,
    shell,
    site,
    start,
    storage,
    turns,
    validate,
)
from sandbox.errors import SandboxError
from versions.errors import Problem

COMMANDS = {
    command.__name__.replace("_", "-"): command
    for command in (
        start.demo,
        start.init,
        start.doctor,
        benchmarks.freeze,
        benchmarks.versions,
        benchmarks.diff,
        validate.validate,
        shell.shell,
        episodes.episode,
        episodes.follow,
        episodes.stop,
        episodes.episodes,
        records.runs,
        records.show,
        records.checkout,
        results.failures,
        results.tables,
        reports.report,
        reports.gate,
        reports.leaderboard,
        corrections.correct,
        corrections.regrade,
        corrections.submit,
        site.view,
        site.export,
        site.audit,
        models.replay,
        turns.curve,
        turns.fork,
        models.scripted_model,
        records.verify,
        storage.bundle,
        storage.space,
        storage.gc,
    )
}


def _print_version(asked: bool) -> None:
    if asked:
        from episodes.attempt.host import RELEASE

        terminal.out(f"coldbench {RELEASE}")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the release.")
    ] = False,
) -> None:
    pass


def _app(first_word: str) -> typer.Typer:
    """Builds the Typer app with only the command being run, as Typer is slow to inspect them all."""
    app = typer.Typer(
        help="Coldbench: a reproducible benchmark runner for coding agents. Start with `runner demo`.",
        callback=_global_options,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in [first_word] if first_word in COMMANDS else COMMANDS:
        app.command(name)(COMMANDS[name])
    if first_word not in COMMANDS:
        app.add_typer(imports.app, name="import")
    return app


_WRONG_PATH = (
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.EACCES,
    errno.ENAMETOOLONG,
    errno.ELOOP,
    errno.EEXIST,
)


def main() -> None:
    gc.set_threshold(100_000)  # importing makes many objects and no garbage
    # Otherwise pydantic reads every installed package's metadata.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "true")
    _stop_as_on_ctrl_c()
    code = run(sys.argv[1:] or ["--help"])
    gc.freeze()  # spares the last collection
    sys.exit(code)


def _stop_as_on_ctrl_c() -> None:
    """Has SIGTERM and a hang-up unwind a command, so that it cleans up. `nohup` still works."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def run(arguments: list[str]) -> int:
    own = list(takewhile(lambda word: word != "--", arguments))
    terminal.prepare(wants_json="--json" in own)
    try:
        # The parser forgets where `--` stood, so a command finds what came after it in its context's `obj`.
        code = _app(arguments[0])(
            arguments, prog_name="runner", standalone_mode=False, obj=arguments[len(own) + 1 :]
        )
        sys.stdout.flush()
        return code if isinstance(code, int) else 0
    except (Problem, SandboxError) as problem:
        return terminal.fail(problem.message, _with_store(problem.fix, own), problem.exit_code)
    except (KeyboardInterrupt, typer.Abort):
        return terminal.fail("interrupted", None, 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 0
    except OSError as error:
        where = (
            f"{os.fsdecode(error.filename)}: "
            if isinstance(error.filename, str | bytes | os.PathLike)
            else ""
        )
        fix = (
            "free some space, then run the command again"
            if error.errno in (errno.ENOSPC, errno.EDQUOT)
            else None
        )
        return terminal.fail(f"{where}{error.strerror or error}", fix, 2 if error.errno in _WRONG_PATH else 3)
    except MemoryError:
        return terminal.fail("the runner ran out of memory", "raise `ulimit -v`, or free some memory", 3)
    except UnicodeEncodeError:
        return terminal.fail("an argument is not valid UTF-8", None, 2)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        return terminal.fail(
            error.format_message(), f"{context.command_path if context else 'runner'} --help", 2
        )


def _with_store(fix: str | None, arguments: list[str]) -> str | None:
    """Adds the failed command's --store to a `runner` command that is suggested as a fix."""
    words = [
        part for word in arguments for part in (word.split("=", 1) if word.startswith("--store=") else [word])
    ]
    if not fix or not fix.startswith("runner ") or "--store" in fix or "--store" not in words[:-1]:
        return fix
    return terminal.command(fix.removeprefix("runner "), Path(words[words.index("--store") + 1]))
