"""Each call is sent to a server other than the one that it names."""

import asyncio
import itertools
import json
import random
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
import pytest
import pytest_asyncio

from tests.support.operations import Session
from tests.support.timers import LONG, long_timers
from tests.support.wire import NDJSON, ndjson, until
from wakeline import Refusal, Upload, operation
from wakeline.admin import migrate

pytestmark = pytest.mark.asyncio(loop_scope="module")

MANIFEST = """
components:
  assistant:
    operations: THIS_FILE
    exposition:
      /sessions:
        auth:anyone: true
        POST: { endpoint: start, io:output: true }
        /:instance:
          POST: { endpoint: say, io:input: [message], io:output: false, map:instance: instance }
          PUT: { endpoint: say, io:output: true, map:instance: instance }
          /forwarded: { PUT: { endpoint: forward, io:output: true } }
          /words/:key: { GET: { endpoint: words, io:output: true, map:instance: instance } }
          /endless/:key: { GET: { endpoint: endless, io:output: true, map:instance: instance } }
          /shouts:
            POST:
              endpoint: shout
              io:output: true
              map:instance: instance
              map:stream: { property: text, produces: [text/plain], limit: 1MB }
"""
heard = []
queues = defaultdict(asyncio.Queue)
produced = defaultdict(int)
cleaned = set()
TIMERS_OF_A_CALL = 4
"""While it is relayed and quiet: the caller's patience and next sign of life, and the owner's for each."""


@operation
async def start(context):
    return {"instance": context.instance}


@operation(stateful=True, errors=["FORBIDDEN"])
async def say(message: str, context):
    heard.append((context.instance, message))
    if message == "rude":
        raise Refusal("FORBIDDEN", "Be kind.", details={"word": message})
    if message == "bug":
        raise OSError("/secret/path")
    if message == "hang":
        await asyncio.Future()
    async with context.database.connect() as connection:
        await connection.exec_driver_sql("select 1")
    return {"instance": context.instance, "sub": context.identity.sub, "message": message}


@operation
async def forward(instance: str, message: str, context):
    return await context.execute("assistant.say", {"message": message}, instance=instance)


@operation(stateful=True)
async def words(key: str):
    try:
        yield {"word": "first"}
        while word := await queues[key].get():
            yield {"word": word}
    finally:
        await asyncio.sleep(0.01)
        cleaned.add(key)


@operation(stateful=True)
async def endless(key: str):
    for produced[key] in itertools.count():
        yield {"number": produced[key], "text": "x" * 10_000}


@operation(stateful=True, stream="text")
async def shout(text: Upload) -> AsyncIterator[bytes]:
    async for chunk in text.stream:
        yield chunk.upper()


@pytest.fixture(autouse=True)
def patient_shutdown(monkeypatch):
    monkeypatch.setattr("wakeline.calls.mailbox._CLOSING_SECONDS", 60)


async def session_on(owner, other):
    response = await owner.http.post("/assistant/sessions", headers=owner.bearer("ann"))
    return Session(owner, other, (await response.json())["instance"])


@asynccontextmanager
async def two_servers(another_server, **settings):
    async with another_server(**settings) as owner, another_server(**settings) as other:
        yield await session_on(owner, other)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def session(another_server):
    async with two_servers(another_server) as started:
        yield started


async def word_from(response):
    return json.loads(await response.content.readline())["chunk"]["word"]


async def test_a_call_reaches_the_process_that_it_names(session):
    headers = {"content-type": "application/yaml"}

    response = await session.send("POST", data="message: Where is my order?", headers=headers)

    assert (response.status, heard[-1]) == (204, (session.instance, "Where is my order?"))


async def test_calls_at_once_each_run_once_as_their_caller_and_get_their_own_answer(session):
    heard.clear()
    messages = [f"é\0{number}" for number in range(40)]

    answers = await asyncio.gather(*map(session.say, messages))

    assert answers == [
        (200, {"instance": session.instance, "sub": "ann", "message": each}) for each in messages
    ]
    assert len(heard) == len(messages)


async def test_an_operation_can_call_into_another_process(session):
    assert (await session.say("hi", "forwarded"))[1]["instance"] == session.instance


async def test_an_error_reads_the_same_through_any_server(session):
    direct = Session(session.owner, session.owner, session.instance)

    answers = [await session.say(message) for message in ("rude", "bug", 1)]

    assert answers == [await direct.say(message) for message in ("rude", "bug", 1)]
    assert [status for status, _ in answers] == [422, 500, 400]
    assert "secret" not in str(answers)


async def test_an_unknown_name_is_not_found(session):
    assert (await Session(None, session.other, "7f3a9c1e").say("hi"))[0] == 404


async def test_a_stream_is_relayed_as_it_is_produced(session):
    response = await session.send("GET", "words/live", NDJSON)

    assert await word_from(response) == "first"
    queues["live"].put_nowait("second")
    assert await word_from(response) == "second"
    queues["live"].put_nowait(None)
    assert json.loads(await response.content.read()) == {"done": True}


async def test_a_client_that_leaves_stops_the_generator_in_the_other_process(session):
    async with session.send("GET", "words/left", NDJSON) as response:
        await word_from(response)

    await until(lambda: "left" in cleaned)


async def test_a_client_that_stops_reading_holds_back_the_other_process_and_misses_nothing(session):
    """G11"""
    async with session.send("GET", "endless/stalled", NDJSON) as response:
        await until(lambda: session.other.stalled)
        before = None
        while before != (before := produced["stalled"]):
            assert before < 10_000  # Far more than the sockets' own buffers take.
            assert (await session.say("still there?"))[0] == 200

        for number in range(before + 20):
            assert json.loads(await response.content.readline())["chunk"]["number"] == number


async def test_an_upload_is_relayed_and_so_are_the_bytes_that_answer_it(session):
    data = random.Random(1).randbytes(400_000).hex().encode()

    async def too_much():
        yield data * 2

    assert await (await session.send("POST", "shouts", data=data)).read() == data.upper()
    with pytest.raises(aiohttp.ClientError):
        async with session.send("POST", "shouts", data=too_much(), raise_for_status=True) as response:
            await response.read()


async def test_the_time_limit_ends_a_call_without_an_answer_and_not_a_quiet_stream(another_server):
    async with two_servers(another_server, max_stateful_seconds=LONG) as session:
        with long_timers() as timers:
            quiet = await session.send("GET", "words/quiet", NDJSON)
            await word_from(quiet)
            direct = Session(session.owner, session.owner, session.instance)
            hanging = asyncio.gather(session.say("hang"), direct.say("hang"))
            for own_limits in (2, 0, 0, 0):
                await timers.until_set(2 * TIMERS_OF_A_CALL + own_limits)
                timers.let_pass(LONG / 4)

            for status, error in await hanging:
                assert (status, "WAKELINE_MAX_STATEFUL_SECONDS" in error["message"]) == (504, True)

        for word in ("late", None):
            queues["quiet"].put_nowait(word)
        assert await ndjson(quiet) == [{"chunk": {"word": "late"}}, {"done": True}]


async def test_a_server_that_stops_ends_its_streams_and_gives_up_its_name(session, another_server):
    async with another_server() as owner:
        ending = await session_on(owner, session.other)
        response = await ending.send("GET", "words/stopped", NDJSON)
        await word_from(response)

    assert "stopped" in cleaned
    assert "error" in (await ndjson(response))[-1]
    assert (await ending.say("hi"))[0] == 404


async def test_a_call_whose_caller_falls_silent_is_closed(another_server, monkeypatch):
    monkeypatch.setattr("wakeline.calls.mailbox._ANNOUNCE_SECONDS", LONG)
    async with two_servers(another_server, max_stateful_seconds=LONG) as session:
        with long_timers() as timers:
            response = await session.send("GET", "words/silent", NDJSON)
            await word_from(response)
            await timers.until_set(TIMERS_OF_A_CALL)

            async with session.owner.service.runtime.database.connection() as connection:
                # From here on, nothing that the caller says is delivered.
                await connection.execute("delete from wakeline.instances where name = $1", session.instance)
            timers.let_pass(LONG)

        await until(lambda: "silent" in cleaned)
        assert "error" in (await ndjson(response))[-1]


async def test_sessions_outlive_a_crash_of_the_database(another_server, clusters):
    cluster = await asyncio.to_thread(clusters.new)
    await migrate(cluster.url)
    async with two_servers(another_server, database_url=cluster.url) as session:
        await asyncio.to_thread(clusters.crash, cluster)
        away, _ = await session.say("anyone there?")
        await asyncio.to_thread(cluster.start)

        assert (away, (await session.say("back"))[0]) == (503, 200)


async def test_calls_pass_through_a_pooler_with_two_connections(another_server, operations_url, pgbouncer):
    async with two_servers(another_server, database_url=pgbouncer(operations_url)) as session:
        answers = await asyncio.gather(*(session.say(str(number)) for number in range(20)))

        assert [answer["message"] for _, answer in answers] == [str(number) for number in range(20)]
