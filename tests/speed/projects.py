"""A large harness, and a large project."""

import os
import shutil

from tests.driver import write
from tests.speed.timing import RUNNER, WORK, bench, medians, one_more, say, seconds


def measure(folder):
    store = folder / "store"
    plain = one_more(bench(folder / "plain"), store, 100)
    heavy = bench(
        folder / "heavy",
        f'agents.a.harness = {{ kind = "command", path = "h", run = "{WORK}" }}',
        {"h/blob": os.urandom(400 << 20)},
    )
    seconds([RUNNER, "freeze", heavy, "--store", store])
    say(
        "an attempt with a 400 MB harness, beyond one without",
        f"{(one_more('heavy@1', store, 100) - plain) * 1000:+.1f} ms",
    )
    shutil.rmtree(heavy)
    large = bench(folder / "large")
    write(
        large / "tasks/t/files/node_modules",
        {f"package-{n // 100}/lib-{n // 20}/{n}.js": f"exports.n = {n};\n" * 40 for n in range(30_000)},
    )
    freeze = [RUNNER, "freeze", large, "--store", store]
    say("freezing 30,000 files", f"{seconds(freeze):.2f} s")
    say("freezing them again, unchanged", f"{medians({0: freeze}, 5)[0]:.2f} s")
    say(
        f"a whole attempt on them, as {'an ordinary user' if os.geteuid() else 'root'}",
        f"{one_more('large@1', store, 2 if os.geteuid() else 20):.3f} s",
    )
