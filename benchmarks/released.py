"""The last release's own benchmarks, run on its own code, to show whether anything has become slower."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.release import unpack_release


def released_figures(part):
    """Its figure for each line of a part, by the line's name. A part that it lacks has none."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        unpack_release(folder, also=("benchmarks", "tests"))
        if not (folder / "benchmarks" / f"{part}.py").exists():
            return {}
        printed = subprocess.check_output(
            [sys.executable, "-m", "benchmarks", "--only", part],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(folder / "service")},  # For the servers that it starts, too.
            text=True,
        )
    rows = [line[2:-2].split(" | ") for line in printed.splitlines() if line.startswith("| ")]
    return {work: f"{figure} ({ratio})" if ratio else figure for work, figure, _, ratio in reversed(rows[2:])}
