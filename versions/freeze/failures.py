"""Goes on freezing after a task fails, so that one error names every task that can't be frozen."""

from collections.abc import Callable, Collection

from versions.errors import HostError, InputError, Problem


def for_each_task[T](names: Collection[str], make: Callable[[str], T]) -> dict[str, T]:
    """Returns what `make` gives for each task. If it fails for any, raises after trying them all."""
    made: dict[str, T] = {}
    failed: dict[str, Problem] = {}
    for name in names:
        try:
            made[name] = make(name)
        except (InputError, HostError) as problem:
            if isinstance(problem, HostError) and type(problem) is not HostError:  # the store's own trouble
                raise
            failed[name] = problem
    if failed:
        raise next(iter(failed.values())) if len(failed) == 1 else _combined(failed, len(names))
    return made


def _combined(failed: dict[str, Problem], total: int) -> Problem:
    """Returns one problem that gives each message once, after the tasks that have it."""
    groups: dict[tuple[str, str | None], list[str]] = {}
    for name, problem in failed.items():
        groups.setdefault((problem.message, problem.fix), []).append(name)
    fixes = {fix for _, fix in groups}
    common_fix = next(iter(fixes)) if len(fixes) == 1 else None
    parts = [
        f"{', '.join(names)}: {message}" + (f"\n({fix})" if fix and not common_fix else "")
        for (message, fix), names in groups.items()
    ]
    is_the_host = any(isinstance(problem, HostError) for problem in failed.values())
    return (HostError if is_the_host else InputError)(
        "\n\n".join([f"{len(failed)} of {total} tasks can't be frozen", *parts]),
        common_fix or f"mend or delete these tasks: {' '.join(failed)}",
    )
