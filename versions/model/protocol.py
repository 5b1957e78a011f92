"""The rules of execution, by number. The number is hashed into every version, and a version keeps its rules for ever.

All that differs between protocols is listed here. Code asks for a rule by name, and never compares numbers.
"""

from dataclasses import dataclass

from versions.errors import HostError


@dataclass(frozen=True)
class Rules:
    keeps_stamps: bool  # checks see the modes and times that the agent left
    keeps_tags: bool  # a repository keeps the tags in its start's history
    has_git_identity: bool  # `git commit` works without set-up
    shows_limits: bool  # programs can learn their memory and CPU limits
    follows_tests: bool  # tests are known by id, also behind wrappers, and a skip that the agent caused fails
    excuses_broken_checks: bool  # a check that can't start for the solution either leaves the run unscored
    serves_python_projects: bool  # `pip install` works in `setup`, and so do `python` and a task's PYTHONPATH
    records_base: bool  # a task's hash knows its start, even if every condition adds to it
    always_grades_timeouts: bool  # or else only with `grade_timeouts`
    makes_up_time: bool  # what a jail loses to a crowded host is added to its time limit
    shares_installs: bool  # an ordinary user's jails share installed packages and .git, as root's do
    lacks_keys: tuple[str, ...]  # of benchmark.toml and task.toml


PROTOCOLS = {
    1: Rules(
        keeps_stamps=False,
        keeps_tags=False,
        has_git_identity=False,
        shows_limits=False,
        follows_tests=False,
        excuses_broken_checks=False,
        serves_python_projects=False,
        records_base=False,
        always_grades_timeouts=True,
        makes_up_time=False,
        shares_installs=False,
        lacks_keys=("cpus", "grade_timeouts", "leave", "restore", "fail_to_pass", "pass_to_pass")
        + ("serve", "port", "serve_time", "machine", "boot", "image", "shelf"),
    ),
    2: Rules(
        keeps_stamps=True,
        keeps_tags=True,
        has_git_identity=True,
        shows_limits=True,
        follows_tests=True,
        excuses_broken_checks=True,
        serves_python_projects=True,
        records_base=True,
        always_grades_timeouts=False,
        makes_up_time=True,
        shares_installs=True,
        lacks_keys=(),
    ),
}
NEWEST = max(PROTOCOLS)


def rules_of(protocol: int | None) -> Rules:
    if protocol not in PROTOCOLS:
        raise HostError(
            f"this version follows protocol {protocol}, which this release can't run", "upgrade Coldbench"
        )
    return PROTOCOLS[protocol]
