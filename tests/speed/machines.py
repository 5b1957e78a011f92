"""Attempts on a machine, with the default Debian root."""

from tests.driver import agents
from tests.speed.timing import RUNNER, WORK, bench, episode, medians, one_more, say, seconds


def measure(folder):
    store = folder / "store"
    say(
        "building the default root",
        f"{seconds([RUNNER, 'freeze', _machine(folder), '--store', store]):.0f} s",
    )
    say("the first episode, which unpacks it", f"{seconds(episode('machine@1', store, 1)):.2f} s")
    say("one more whole attempt, with its check", f"{one_more('machine@1', store):.3f} s")
    seconds([RUNNER, "freeze", bench(folder / "plain"), "--store", store])
    times = medians({name: episode(f"{name}@1", store, 1) for name in ("machine", "plain")}, 5)
    say("a one-attempt episode, beyond one in an ordinary jail", f"{times['machine'] - times['plain']:.2f} s")


def _machine(folder):
    return bench(folder / "machine", f"machine = true\n{agents(a=WORK)}")
