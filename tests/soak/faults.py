"""What goes wrong. It reaches only the processes that the run itself started."""

import asyncio
import os
import signal
from contextlib import suppress

import aiohttp
import asyncpg

from tests.soak.writers import DATABASE_TROUBLE


class Faults:
    def __init__(self, chance, tally, *, clusters, primary, standby, servers, network):
        self._chance = chance
        self._tally = tally
        self._clusters = clusters
        self._primary = primary
        self._standby = standby
        self._servers = servers
        self._network = network

    async def one_of_each(self, pause_seconds):
        faults = {
            "workers killed": self._kill_worker,
            "crashes of Postgres": lambda: self._crash(self._primary),
            "crashes of the standby": lambda: self._crash(self._standby),
            "Postgres backends killed": self._kill_backend,
            "database connections cut": self._cut_database_connections,
        }
        for name in self._chance.sample(list(faults), len(faults)):
            await asyncio.sleep(self._chance.uniform(0.5, 1.5) * pause_seconds)
            while True:
                with suppress(aiohttp.ClientError, *DATABASE_TROUBLE):  # Still down from the last one.
                    self._tally.count(f"faults: {name}", await faults[name]())
                    break
                await asyncio.sleep(0.1)

    async def keep_cutting_clients(self, chance):
        while True:
            await asyncio.sleep(chance.uniform(0, 0.2))
            if self._network.connections:
                chance.choice(self._network.connections).cancel()
                self._tally.count("faults: client connections cut")

    async def _kill_worker(self):
        server = self._chance.choice(self._servers)
        worker = await (await server.http.get("/worker", headers={"connection": "close"})).json()
        assert worker.get("server") == server.process.pid, server.log()[-2000:]
        os.kill(worker["pid"], signal.SIGKILL)
        return 1

    async def _crash(self, cluster):
        await asyncio.to_thread(self._clusters.crash, cluster)
        await asyncio.to_thread(cluster.start)
        return 1

    async def _kill_backend(self):
        """As the kernel does when memory runs out. Postgres then recovers, without a new start time."""
        connection = await asyncpg.connect(self._primary.url)
        os.kill(connection.get_server_pid(), signal.SIGKILL)
        connection.terminate()
        return 1

    async def _cut_database_connections(self):
        connection = await asyncpg.connect(self._primary.url)
        try:
            return await connection.fetchval(
                "select count(pg_terminate_backend(pid)) from pg_stat_activity"
                " where application_name = 'wakeline'"
            )
        finally:
            connection.terminate()
