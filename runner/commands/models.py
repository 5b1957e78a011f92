"""The commands that use a recorded or scripted model: `runner replay` and `scripted-model`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from runner import terminal
from runner.options import AsJson, Run, StoreDir, open_store


def replay(run: Run, store_dir: StoreDir = None, as_json: AsJson = False) -> None:
    """Execute a run again from its recorded model traffic, with no key or provider."""
    from episodes.running import replay as replaying
    from episodes.store import find

    store = open_store(store_dir)
    found = replaying.replay(store, find.run(store, run), terminal.note)
    if as_json:
        terminal.emit(found)
    else:
        parts = {"workspace": found["same_workspace"], "checks": found["same_checks"]}
        verdicts = [(part, "same" if same else "different") for part, same in parts.items()]
        terminal.table((), [("run", found["run"]), *verdicts, ("hash", found["replayed_workspace_hash"])])
        for number, difference in enumerate(found["differences"]):
            terminal.out(f"{'then' if number else 'first difference'}: {difference}")
    raise Exit(0 if found["same"] else 1)


def scripted_model(
    script: Annotated[Path, Argument(metavar="SCRIPT", help="A TOML file of steps.")],
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Serve a scripted model on loopback, in all four APIs."""
    import asyncio
    import sys

    from episodes.attempt import model_access
    from sandbox.gateway import scripted, standalone
    from versions import text

    def listening(bound: int) -> None:
        url = f"http://127.0.0.1:{bound}"
        if as_json:
            terminal.emit({"url": url})
        else:
            terminal.out(f"A scripted model is at {url} (for OpenAI clients, {url}/v1). Ctrl-C stops it.")
        sys.stdout.flush()

    asyncio.run(
        standalone.serve(
            scripted.Scripted(model_access.script(text.read(script, 1 << 20), str(script))), port, listening
        )
    )
