"""The `runner shell` command, which opens an interactive shell in a task's jail."""

import os
import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

from runner import terminal
from runner.options import StoreDir, open_store
from versions.errors import InputError

if TYPE_CHECKING:
    from episodes.attempt.interactive import InteractiveCommand

_SHELL = r"""command -v bash >/dev/null && PS1="$0:\w\$ " exec bash; PS1="$0\$ " exec sh"""


def shell(
    context: Context,
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[BENCH|VERSION] [-- CMD...]",
            help="A benchmark, and a command to run in place of a shell.",
        ),
    ] = None,
    task: Annotated[str | None, Option(metavar="NAME", help="The task. Needed if there are several.")] = None,
    checks: Annotated[
        bool, Option("--checks", help="Open the first check's jail, with the hidden files.")
    ] = False,
    check: Annotated[str | None, Option(metavar="NAME", help="Open this check's jail.")] = None,
    run: Annotated[
        str | None,
        Option("--run", metavar="RUN", help="Start from what this run left. BENCH may then be left out."),
    ] = None,
    agent: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Add this agent's harness, home and variables; `reference` adds the solution.",
        ),
    ] = None,
    condition: Annotated[str | None, Option(metavar="NAME", help="Default: the first.")] = None,
    store_dir: StoreDir = None,
) -> None:
    """Open a shell in a task's jail, or run one command there. No run is recorded."""
    from episodes.authoring import shell as jails
    from runner.terminal_relay import Relay

    command: list[str] = context.obj
    named = (words or [])[: len(words or []) - len(command)]
    if len(named) > 1:
        raise InputError(
            "a command goes after `--`", f"runner shell {shlex.quote(named[0])} -- {shlex.join(named[1:])}"
        )
    options = jails.ShellOptions(
        named[0] if named else None, run, task, agent, condition, checks or check is not None, check
    )
    # A terminal has one stream of output, so a command whose errors are redirected gets pipes.
    on_a_terminal = all(map(os.isatty, (0, 1, 2) if command else (0, 1)))
    term = (os.environ.get("TERM") or "dumb") if on_a_terminal else None
    argv = command or ["/bin/sh", "-c", _SHELL, "checks" if options.checks else "agent"]
    store = open_store(store_dir)
    with store.writing():
        session = jails.arrange(store, options, terminal.note)
        if on_a_terminal and not command:
            terminal.note(_greeting(session))
        with Relay(on_a_terminal) as relay:
            result = jails.enter(store, session, argv, term, relay)
    if result.usage.oom_kills:
        terminal.note("note: a process was killed at the task's memory limit")
    raise Exit(result.exit_code or 0)


def _greeting(session: "InteractiveCommand") -> str:
    ending = "Nothing that you change is kept. Leave with `exit`."
    if not (check := session.check):
        return f"This is the agent's jail, with no network and no model. {ending}"
    lines = [f"This is the jail of “{check['name']}”. {ending}"]
    if session.assignment["hidden_tree"]:
        lines.append(f"The hidden files are in {session.assignment['hidden_at']}.")
    if argv := check.get("run"):
        is_a_line = len(argv) == 3 and argv[:2] == ["/bin/sh", "-c"]
        lines.append(f"The check runs: {argv[2] if is_a_line else shlex.join(argv)}")
    return "\n".join(lines)
