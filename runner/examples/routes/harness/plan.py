"""Plans a tour from a random stop, always going to the nearest. With --untangle, it then undoes crossings."""

import itertools
import math
import random
import sys
from pathlib import Path

stops = [tuple(map(int, line.split())) for line in Path("stops.txt").read_text().splitlines()]


def distance(a: int, b: int) -> float:
    return math.dist(stops[a], stops[b])


def nearest_first() -> list[int]:
    tour = [random.randrange(len(stops))]
    while left := [stop for stop in range(len(stops)) if stop not in tour]:
        tour.append(min(left, key=lambda stop: distance(tour[-1], stop)))
    return tour


def untangle(tour: list[int]) -> bool:
    """Reverses the first stretch that makes the tour shorter, and says whether there was one."""
    for start, end in itertools.combinations(range(len(tour)), 2):
        a, b, c, d = tour[start - 1], tour[start], tour[end - 1], tour[end]
        if distance(a, c) + distance(b, d) < distance(a, b) + distance(c, d) - 1e-9:
            tour[start:end] = reversed(tour[start:end])
            return True
    return False


tour = nearest_first()
while "--untangle" in sys.argv and untangle(tour):
    pass
Path("tour.txt").write_text(" ".join(str(stop + 1) for stop in tour) + "\n")
