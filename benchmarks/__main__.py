"""Measures Wakeline beside what limits it and beside Kinto, in one run. It needs Linux and wrk."""

import argparse
import os
import platform
import shutil
import sys

import uvloop

from benchmarks import (
    browser,
    catching_up,
    compression,
    growth,
    lists,
    migrating,
    mirroring,
    neighbours,
    node_sqlite,
    outbox,
    reads,
    relations,
    sheets,
    slow_link,
    waking,
    workers,
    writes,
)
from benchmarks.figures import RELEASED, row
from benchmarks.peer import KINTO
from benchmarks.released import released_figures
from benchmarks.sockets import allow_many_files
from benchmarks.stage import new_stage

_MODULES = (
    reads,
    compression,
    slow_link,
    writes,
    waking,
    neighbours,
    growth,
    migrating,
    relations,
    sheets,
    catching_up,
    lists,
    mirroring,
    outbox,
    node_sqlite,
    browser,
    workers,
)
PARTS = {module.__name__.removeprefix("benchmarks."): module for module in _MODULES}


async def run(parts, beside_release):
    if beside_release:
        RELEASED.update({"Work": "Release 0.2", "---": "---"})
    for part in parts:
        if beside_release and part != "slow_link":  # That one takes turns with the release anyway.
            RELEASED.update(released_figures(part))
        async with new_stage() as stage:  # What one part leaves behind would slow the next.
            if part == parts[0]:
                heading(await stage.sql.fetchval("show server_version"))
            await PARTS[part].run(stage)


def heading(postgres):
    python = platform.python_version()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {python}, PostgreSQL {postgres}\n")
    row("Work", "Wakeline", "Against", "Ratio")
    row(*["---"] * 4)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="run only these parts")
    parser.add_argument("--beside-release", action="store_true", help="run each part on release 0.2 too")
    options = parser.parse_args()
    parts = options.only
    if {"reads", "workers"}.intersection(parts) and not shutil.which("wrk"):
        sys.exit("The polls are sent by wrk. Install it, as with: apt install wrk")
    if not KINTO.exists():
        print("Kinto is left out. To compare with it, run: pip install '.[bench]'", file=sys.stderr)
    allow_many_files()
    uvloop.run(run(parts, options.beside_release))


main()
