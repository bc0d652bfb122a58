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


async def test_state_is_kept_in_one_worker_through_a_freeze_and_ends_with_it(serve, serve_process, sql):
    server = await serve_process(MANIFEST, FILES, arguments=["--workers", "2"])
    hasty, patient = [await serve(MANIFEST, FILES, max_stateful_seconds=each) for each in (0.5, 60)]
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
    # The call that was given up does not run late.
    assert (status, await session.say("three")) == (504, (200, {"said": ["one", "two", "three"]}))

    os.kill(pids[instance], signal.SIGKILL)
    assert (await Session(None, hasty, instance).say("anyone there?"))[0] == 504
    a_minute_passes = "update wakeline.instances set expires_at = expires_at - interval '60s' where name = $1"
    await sql.execute(a_minute_passes, instance)
    assert (await Session(None, patient, instance).say("anyone there?"))[0] == 404

    await serve(MANIFEST, FILES)  # Each process that announces itself also clears away.
    assert not await sql.fetchval("select count(*) from wakeline.instances where name = $1", instance)
