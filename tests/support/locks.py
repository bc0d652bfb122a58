"""Staging a race on a lock."""


async def blocked_by(holder, watcher, request):
    """Returns once someone waits for a lock of the connection `holder`. `request` must not end first."""
    pid = await holder.fetchval("select pg_backend_pid()")
    waiters = "select count(*) from pg_stat_activity where $1 = any(pg_blocking_pids(pid))"
    while not await watcher.fetchval(waiters, pid):
        assert not request.done()
