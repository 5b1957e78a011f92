"""Finds what SWE-bench's harness would get from the network for a record: web pages, and packages."""

import re
import shlex
from collections.abc import Iterator

from packaging.requirements import InvalidRequirement, Requirement

from versions.errors import InputError
from versions.importers.swebench import patches
from versions.importers.swebench.records import Record

# A record doesn't show these. Each has a repository, a pattern for ids, and the first release that stays local.
_ONLINE_TESTS = [
    ("psf/requests", r".*", None),
    (
        "sphinx-doc/sphinx",
        r"tests/test_build_linkcheck\.py::test_(defaults|defaults_json|anchors_ignored)",
        (6, 2),
    ),
]
_PIP_INSTALL = re.compile(r"\bpip3? +install +([^\n]*)")
_PIP_SWITCH = re.compile(
    r"-[qvUI]+|--(quiet|verbose|upgrade|force-reinstall|pre|user|no-(?!binary)[\w-]+|.*=.*)"
)
_PACKAGING_FILES = ("setup.py", "setup.cfg", "pyproject.toml")
_KEY = re.compile(r"\s*([\w-]+)\s*=(?!=)")


def require_none_for_tests(record: Record) -> None:
    """Raises InputError if a listed test is known to call a server on the internet."""
    for repo, pattern, mended in _ONLINE_TESTS:
        if repo == record.repo and not (mended and record.release and record.release >= mended):
            for name in record.FAIL_TO_PASS + record.PASS_TO_PASS:
                if re.fullmatch(pattern, name):
                    raise InputError("its tests call servers on the internet, which a check can't reach")


def packages(record: Record, commands: str) -> list[str]:
    """Returns what the check's `commands` install by name, and what the solution makes the project require."""
    return sorted({str(one) for one in (*_installed_by_name(commands), *_newly_required(record.patch))})


def _installed_by_name(commands: str) -> Iterator[Requirement]:
    for arguments in _PIP_INSTALL.findall(commands):
        words = shlex.shlex(arguments, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        is_value = False  # of an option such as -r
        try:
            for word in words:
                if word.startswith(tuple(words.punctuation_chars)):
                    break
                if not is_value and not word.isdigit() and (requirement := _requirement(word)):
                    yield requirement
                is_value = word.startswith("-") and not _PIP_SWITCH.fullmatch(word)
        except ValueError:  # a quotation or the command goes on below
            continue


def _newly_required(patch: str) -> Iterator[Requirement]:
    """A hunk may begin below its list's key. A line then counts if it names versions."""
    for hunk in patches.hunks(patch, _PACKAGING_FILES):
        key = None
        for line in hunk:
            if assigned := _KEY.match(line[1:]):
                key = assigned[1].lower()
            elif line.startswith("+"):
                written = re.sub(r"""^(['"])(.*)\1,?$""", r"\2", line[1:].partition("#")[0].strip())
                found = _requirement(written)
                if found and (key in ("install_requires", "dependencies") if key else found.specifier):
                    yield found


def _requirement(text: str) -> Requirement | None:
    """Returns None unless the text names a package in an index."""
    try:
        found = Requirement(text)
    except InvalidRequirement:
        return None
    return None if found.url or found.name.endswith((".whl", ".gz", ".zip")) else found
