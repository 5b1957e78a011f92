"""A large harness, and a large project."""

import os
import shutil
import time

from sandbox import host_setup
from tests.driver import write
from tests.ordinary import ordinary_runner
from tests.speed.timing import RUNNER, WORK, bench, medians, one_more, say, seconds
from versions.files.stat_cache import SETTLE_NS

FILES = {f"package-{n // 100}/lib-{n // 20}/{n}.js": f"exports.n = {n};\n" * 40 for n in range(30_000)}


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
    write((large := bench(folder / "large")) / "tasks/t/files/node_modules", FILES)
    _freezing(large, folder / "plain", store)
    say("a whole attempt on them", f"{one_more('large@1', store, 20):.3f} s")
    if os.geteuid() == 0:
        _as_an_ordinary_user(large)


def _freezing(large, plain, store):
    if not shutil.which("b3sum"):
        host_setup.install_packages(["b3sum"])
    freeze = [RUNNER, "freeze", large, "--store", store]
    say("freezing 30,000 files", f"{seconds(freeze):.2f} s")
    time.sleep(SETTLE_NS / 1e9)
    seconds(freeze)  # the first was too soon after the files were written to remember them all
    commands = {
        "ours": freeze,
        "b3sum": ["find", large, "-type", "f", "-exec", "b3sum", "{}", "+"],
        "no files": [RUNNER, "freeze", plain, "--store", store],
    }
    ours, floor, start_up = medians(commands, 5).values()
    say("freezing them again, unchanged", f"{ours:.2f} s, {ours / floor:.2f}x the {floor:.2f} s of b3sum")
    say("of which a freeze with no files takes", f"{start_up:.2f} s")


def _as_an_ordinary_user(large):
    with ordinary_runner(with_range=False) as user:
        files = shutil.copytree(large, user.folder / "large") / "tasks/t/files"
        for version, (name, count) in enumerate({"node_modules": 10, "src": 4}.items(), 1):
            next(files.iterdir()).rename(files / name)
            user("freeze", "large")
            taken = one_more(f"large@{version}", user.store, count, user.program)
            say(f"the same as an ordinary user, in {name}/", f"{taken:.3f} s")
