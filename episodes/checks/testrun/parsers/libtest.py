"""The log that a Rust test program writes with `--logfile`."""

import re

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, UNFINISHED, Report, Test, counted

_STATUS = {"ok": PASSED, "failed": FAILED, "ignored": SKIPPED}
_ENTRY = re.compile(r"^(?=(?:ok|failed|ignored)[ :])", re.M)
_DOC_TEST = re.compile(r"(?:(?<= )|^)\S+ - .*\(line \d+\)(?: - [a-z ]+)?$")


def parse(log: str, plan: str, sources: str) -> Report:
    """Reads one program's log. `plan` is its log of `--list`, and `sources` the rule in its `.d` file."""
    files = sources.partition(": ")[2].split()
    results = [_result(entry.strip()) for entry in _ENTRY.split(log)[1:]]
    finished = {test.name for test in results}
    planned = [line.removeprefix("test ") for line in plan.splitlines() if line.startswith("test ")]
    results += [Test(name, FAILED, UNFINISHED) for name in planned if name not in finished]
    return counted([_in_crate(test, files) for test in results] if files else results)


def _result(entry: str) -> Test:
    """Reads `ok NAME`, or an entry with a reason, such as `ignored: too slow NAME`."""
    word, _, rest = entry.partition(" ")
    doc_test = _DOC_TEST.search(rest.rpartition("\n")[2][-1000:])
    name = rest if not word.endswith(":") else doc_test[0] if doc_test else rest.rpartition(" ")[2]
    name = name.removeprefix("(time limit exceeded) ")
    status, file = _STATUS.get(word.partition(":")[0], FAILED), name.partition(" - ")[0] if doc_test else ""
    return Test(name, status, rest.removesuffix(name).strip(), file=file)


def _in_crate(test: Test, files: list[str]) -> Test:
    """Names a test by its crate's root file, which stays the same when a module moves to a file of its own."""
    root, modules = files[0], test.name.split("::")[:-1]
    folder = root.rpartition("/")[0]
    stems = ["/".join([folder, *modules[:length]]) for length in range(len(modules), 0, -1)]
    file = next((path for stem in stems for path in (f"{stem}.rs", f"{stem}/mod.rs") if path in files), root)
    return test._replace(name=f"{root} > {test.name}", local_id=test.name, file=file)
