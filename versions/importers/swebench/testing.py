"""Works out the commands that run a SWE-bench record's tests, from `eval_script` or version 4's rules."""

import re
import shlex
from typing import NamedTuple

from versions.errors import InputError
from versions.importers.swebench import network, patches
from versions.importers.swebench.records import Record

_PYTEST_REPOSITORIES = {
    "astropy/astropy": "[test]",  # each with the extras that are installed
    "marshmallow-code/marshmallow": "[dev]",
    "matplotlib/matplotlib": "",
    "mwaskom/seaborn": "[dev]",
    "pallets/flask": "",
    "pvlib/pvlib-python": "[all]",
    "pydata/xarray": "",
    "pydicom/pydicom": "",
    "pylint-dev/astroid": "",
    "pylint-dev/pylint": "",
    "pytest-dev/pytest": "",
    "pyvista/pyvista": "",
    "scikit-learn/scikit-learn": "",
    "sphinx-doc/sphinx": "[test]",
    "sqlfluff/sqlfluff": "",
}
_OWN_RUNNERS = {"django/django": "django", "sympy/sympy": "sympy"}
_PYTEST_PARSERS = re.compile(
    "pytest(_options|_v2)?|astroid|astropy|flask|marshmallow|matplotlib|pvlib|pydicom|pylint|pyvista"
    "|scikit|seaborn|sphinx|sqlfluff|xarray"
)
_DATA = (".jpeg", ".jpg", ".json", ".md", ".pkl", ".png", ".toml", ".txt", ".yaml", ".yml", "csv")
_COMPILED = (".c", ".cc", ".cpp", ".h", ".hpp", ".pyx", ".pxd", ".pxi", ".tp")
# An isolated build downloads its build tools.
_ISOLATED_BUILD = re.compile(r"\bpip install(?!.*--no-build-isolation)")
_ACTIVATE = ["source /opt/miniconda3/bin/activate", "conda activate testbed", "cd /testbed"]
_PIP = "python -m pip install"
_OWN_SCRIPT = re.compile(
    r"(?P<prepare>.*?)^(?:(?:git checkout|rm -f) [^\n]*\n)*"
    r"git apply [^\n]*<< ?'(?P<end>\w+)'\n.*?^(?P=end)\n"
    r"(?P<patched>.*?)^: '>>>>> Start Test Output'\n(?P<run>.*?)\n: '>>>>> End Test Output'$",
    re.DOTALL | re.MULTILINE,
)


class Plan(NamedTuple):
    runner: str  # whose log the check reads: pytest, django or sympy
    prepare: str  # shell commands that come before the test patch
    run: str  # and after it; the last one runs the tests


def plan(record: Record) -> Plan:
    """Returns how to run the tests. Raises InputError if they can't be graded as SWE-bench grades them."""
    network.require_none_for_tests(record)
    if record.eval_type not in (None, "", "pass_and_fail"):
        raise InputError("it counts a test that never ran as passed, and a `tests` check doesn't")
    runner = _runner(record)
    found = (
        _from_eval_script(runner, record.eval_script)
        if record.eval_script
        else _from_defaults(runner, record)
    )
    compiles = any(path.endswith(_COMPILED) for path in patches.touched(record.patch, "patch"))
    if compiles and _ISOLATED_BUILD.search(found.prepare):
        raise InputError("its solution changes compiled code, and pip may need a network to rebuild that")
    return found


def _from_eval_script(runner: str, eval_script: str) -> Plan:
    if not (parts := _OWN_SCRIPT.match(eval_script.replace("\r\n", "\n"))):
        raise InputError("its `eval_script` doesn't apply a patch and then run tests between the usual marks")
    return Plan(runner, parts["prepare"].strip(), parts["patched"] + parts["run"])


def _from_defaults(runner: str, record: Record) -> Plan:
    if record.repo not in _PYTEST_REPOSITORIES | _OWN_RUNNERS:
        raise InputError(f"it has no `eval_script`, and how to test {record.repo} is not known")
    if not (release := record.release):
        raise InputError("its `version` is missing or empty, and decides how it is tested")
    prepare = [*_ACTIVATE, *_locale(record.repo, release), _install(record.repo, release)]
    return Plan(
        runner, "\n".join(prepare), f"{_command(record.repo, release)} {shlex.join(_targets(record))}"
    )


def script(record: Record, plan: Plan, template: str) -> str:
    """Fills in the template of the hidden tests.sh."""
    touched = shlex.join(patches.touched(record.test_patch, "test_patch"))
    parts = {"PREPARE": plan.prepare, "COMMIT": record.base_commit, "TOUCHED": touched, "RUN": plan.run}
    return re.sub(r"@([A-Z]+)@", lambda place: parts[place[1]], template)


def _runner(record: Record) -> str:
    if not record.log_parser:
        if record.repo not in _PYTEST_REPOSITORIES | _OWN_RUNNERS:
            raise InputError(f"it has no `log_parser`, and how to test {record.repo} is not known")
        return _OWN_RUNNERS.get(record.repo, "pytest")
    parser = record.log_parser.removeprefix("parse_log_")
    if parser not in _OWN_RUNNERS.values() and not _PYTEST_PARSERS.fullmatch(parser):
        raise InputError(
            f"its tests are named by `{record.log_parser}`, and only the Python projects' are known"
        )
    return parser if parser in _OWN_RUNNERS.values() else "pytest"


def _locale(repo: str, release: tuple[int, int]) -> list[str]:
    if repo != "django/django" or not (1, 7) <= release < (4, 0):
        return []
    english = "export LANG=en_US.UTF-8 LC_ALL=en_US.UTF-8 LANGUAGE=en_US:en"
    if release < (3, 0):
        return [f"{english} PYTHONIOENCODING=utf8"]
    return ["echo 'en_US.UTF-8 UTF-8' >> /etc/locale.gen && locale-gen", english]


def _install(repo: str, release: tuple[int, int]) -> str:
    match repo:
        case "django/django" | "matplotlib/matplotlib" if release < (3, 0):
            return "python setup.py install"
        case "matplotlib/matplotlib" if release >= (3, 8):
            return f"{_PIP} --no-build-isolation -e '.[dev]'"
        case "scikit-learn/scikit-learn":
            return f"{_PIP} --no-use-pep517 --no-build-isolation -e ."
    return f"{_PIP} -e '.{_PYTEST_REPOSITORIES.get(repo, '')}'"


def _command(repo: str, release: tuple[int, int]) -> str:
    match repo:
        case "django/django":
            settings = "" if release == (1, 9) else " --settings=test_sqlite --parallel 1"
            return f"./tests/runtests.py --verbosity 2{settings}"
        case "sympy/sympy":
            return "PYTHONWARNINGS=ignore::UserWarning,ignore::SyntaxWarning bin/test -C --verbose"
        case "sphinx-doc/sphinx":
            return "tox --current-env -epy39 -v --"
        case "astropy/astropy" if release < (3, 0):
            return "pytest -rA -vv -o console_output_style=classic --tb=no"
        case "mwaskom/seaborn":
            return "pytest --no-header -rA"
    return "pytest -rA"


def _targets(record: Record) -> list[str]:
    """Returns the files of the test patch that aren't data. Django's runner takes them as modules."""
    files = [changed.after for changed in patches.changes(record.test_patch, "test_patch")]
    files = [path for path in files if not path.endswith(_DATA)]
    if record.repo != "django/django":
        return files
    return [path.removeprefix("tests/").removesuffix(".py").replace("/", ".") for path in files]
