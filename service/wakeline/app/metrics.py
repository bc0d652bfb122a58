"""Prometheus metrics, summed over the workers of one server."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from prometheus_client import CollectorRegistry, Gauge, generate_latest, multiprocess

from wakeline.http import Runtime

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""Where workers keep their figures. prometheus_client reads the variable when it is imported."""

_SAMPLE_SECONDS = 1


class Metrics:
    def __init__(self, runtime: Runtime) -> None:
        self._registry = registry = runtime.counters.registry

        def summed(name: str, meaning: str) -> Gauge:
            return Gauge(f"wakeline_{name}", meaning, registry=registry, multiprocess_mode="livesum")

        lag = Gauge(
            "wakeline_sealing_lag_seconds",
            "How far sealing is behind the writers.",
            registry=registry,
            multiprocess_mode="livemax",
        )
        self._changelog = runtime.changelog
        self._stalled = Gauge(
            "wakeline_stalled",
            "1 while a table's sealing, or one of its routes, does not work.",
            ("table", "subject"),  # Not the cause, which may name a row: anyone can read the metrics.
            registry=registry,
            multiprocess_mode="livemax",
        )
        self._problems: set[tuple[str, str]] = set()
        self._gauges: dict[Gauge, Callable[[], float]] = {
            lag: lambda: runtime.changelog.sealing_lag_seconds,
            summed("waiting_clients", "Clients that wait for a change."): lambda: runtime.changelog.waiting,
            summed("open_streams", "Streams and waits that are open."): lambda: len(runtime.open_streams),
            summed("pool_connections_in_use", "Connections taken."): lambda: (
                runtime.database.connections_in_use
            ),
        }

    async def keep_sampling(self) -> NoReturn:
        """A scrape reaches one worker, which reads what the others last wrote."""
        while True:
            self._sample()
            await asyncio.sleep(_SAMPLE_SECONDS)

    def text(self) -> bytes:
        self._sample()
        if not (folder := os.environ.get(SHARED_FOLDER)):
            return generate_latest(self._registry)
        for file in Path(folder).glob("gauge_live*.db"):
            pid = int(file.stem.rpartition("_")[2])
            if not _is_alive(pid):
                file.unlink(missing_ok=True)
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return generate_latest(registry)

    def _sample(self) -> None:
        for gauge, read in self._gauges.items():
            gauge.set(read())
        present = {(problem.table, problem.subject) for problem in self._changelog.problems}
        for problem in self._problems | present:  # A label cannot be taken out of the workers' files.
            self._stalled.labels(*problem).set(problem in present)
        self._problems = present


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
