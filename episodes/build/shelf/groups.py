"""Splits a list of package requirements into groups that can be installed together."""

import itertools
from collections.abc import Callable, Sequence

from episodes.build.shelf.fetch_jail import Unresolved

type Group = tuple[str, ...]


def resolved[T](entries: Sequence[str], resolve: Callable[[Group], T]) -> dict[Group, T]:
    """Returns groups of entries that resolve together, each with its solution. Usually one group holds them all.

    Otherwise, any two entries that resolve together share a group, and no group has room for another entry.
    An entry that fits in none raises what `resolve` raised for it.
    """
    outcomes: dict[Group, T | Unresolved] = {}

    def fits(wanted: Sequence[str]) -> bool:
        if (group := tuple(sorted(wanted))) not in outcomes:
            try:
                outcomes[group] = resolve(group)
            except Unresolved as refusal:
                outcomes[group] = refusal
        return not isinstance(outcomes[group], Unresolved)

    def grown(group: Sequence[str], others: Sequence[str]) -> Sequence[str]:
        if not others or fits([*group, *others]):
            return [*group, *others]
        half = len(others) // 2
        return grown(grown(group, others[:half]), others[half:]) if half else group

    groups: list[Group] = []
    for seed in ([*entries], *([entry] for entry in entries), *itertools.combinations(entries, 2)):
        if not any(set(seed) <= set(group) for group in groups) and fits(seed):
            groups.append(tuple(sorted(grown(seed, [entry for entry in entries if entry not in seed]))))
    for entry in entries:
        if not any(entry in group for group in groups) and isinstance(why := outcomes[entry,], Unresolved):
            raise why
    return {group: found for group in groups if not isinstance(found := outcomes[group], Unresolved)}
