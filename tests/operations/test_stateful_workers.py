import asyncio
import os
import signal

from tests.support.operations import Session

MANIFEST = """
components:
  assistant:
    operations: worker.py
    exposition:
      /sessions:
        auth:anyone: true
        POST: { endpoint: start, io:output: true }
        /:instance:
          PUT: { endpoint: say, io:output: true, map:instance: instance }
"""
WORKER = """
    import os
    from wakeline import operation

    said = []

    @operation
    async def start(context):
        return {"instance": context.instance, "pid": os.getpid()}

    @operation(stateful=True)
    async def say(message: str):
        said.append(message)
        return {"said": said}
"""
FILES = {"worker.py": WORKER}


async def test_state_is_kept_in_one_worker_and_a_frozen_one_runs_nothing_late(serve, serve_process):
    server = await serve_process(MANIFEST, FILES, arguments=["--workers", "2"])
    hasty = await serve(MANIFEST, FILES, max_stateful_seconds=0.5)
    pids = {}
    headers = server.bearer("ann") | {"connection": "close"}
    async with asyncio.timeout(60):
        while len(pids) < 2:
            starts = (server.http.post("/assistant/sessions", headers=headers) for _ in range(8))
            for started in [await each.json() for each in await asyncio.gather(*starts)]:
                pids[started["instance"]] = started["pid"]
            await asyncio.sleep(0.05)

    for instance in pids:  # One kept connection leads to one worker, so one of the two is relayed.
        session = Session(None, server, instance)
        await session.say("one")
        assert await session.say("two") == (200, {"said": ["one", "two"]})

    os.kill(pids[instance], signal.SIGSTOP)
    try:
        status, _ = await Session(None, hasty, instance).say("lost")
    finally:
        os.kill(pids[instance], signal.SIGCONT)
    assert (status, await session.say("three")) == (504, (200, {"said": ["one", "two", "three"]}))
