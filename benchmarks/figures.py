"""Taking medians, and printing each beside what it is compared with."""

import time
from statistics import median

RELEASED = {}
"""What the last release measured for a line of the same name, where that was asked for."""


async def timed(awaitable):
    began = time.perf_counter()
    await awaitable
    return time.perf_counter() - began


async def medians(rounds, *measures):
    """The measures take turns, so that a slow moment of the machine falls on all of them."""
    results = [[await measure() for measure in measures] for _ in range(rounds)]
    return [median(column) for column in zip(*results, strict=True)]


def per_second(number):
    return f"{number:,.0f}/s"


def milliseconds(seconds):
    return f"{seconds * 1000:,.{2 if seconds < 0.01 else 0}f} ms"


def report(work, ours, against, theirs, unit):
    row(work, unit(ours), f"{against}: {unit(theirs)}", f"{ours / theirs:.2f}")


def row(work, *cells):
    cells = (work, *cells, *([RELEASED.get(work, "")] if RELEASED else []))
    print(f"| {' | '.join(cells)} |", flush=True)
