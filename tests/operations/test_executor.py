import asyncio
from contextlib import aclosing
from datetime import date
from decimal import Decimal

import pytest

from tests.support.operations import Total, Watcher, code_of, echo, executor_of, read
from wakeline import CancelToken, Identity, Refusal, Rejection, operation


async def greet(name: str) -> dict:
    return {"hello": name}


async def test_the_three_phases_run_in_order():
    seen = []

    @operation(approval=True)
    async def count(context):
        seen.append(f"runs, streaming={context.streaming}")
        yield {"n": 1}
        seen.append("goes on")
        yield {"n": 2}

    def approve(name, inputs, context):
        seen.append(f"approves {name}")
        return True

    executor = executor_of(count, middleware=[Watcher(1, seen), Watcher(2, seen)], approval=approve)
    async for chunk in executor.stream("count"):
        seen.append(chunk)

    before, after = ["approves count", "before1", "before2"], ["after2", "after1"]
    assert seen == [*before, "runs, streaming=True", {"n": 1}, "goes on", {"n": 2}, *after]


async def test_each_check_comes_before_the_next():
    @operation(roles=["store:orders"], approval=True)
    async def refund(amount: int): ...

    async def approve(name, inputs, context):
        return inputs["amount"] != "too much"

    watcher = Watcher()
    executor = executor_of(refund, middleware=[watcher], approval=approve)
    clerk, guest = Identity("ann", ("store",)), Identity("bob")

    assert await code_of(executor.execute("absent")) == "NOT_FOUND"
    assert await code_of(executor.execute("refund")) == "UNAUTHENTICATED"
    assert await code_of(executor.execute("refund", {"amount": 1}, identity=guest)) == "FORBIDDEN"
    assert await code_of(executor.execute("refund", {"amount": "too much"}, identity=clerk)) == "FORBIDDEN"
    assert watcher.seen == []
    assert (
        await code_of(executor.execute("refund", {"amount": "1"}, identity=clerk))
        == "SCHEMA_VALIDATION_ERROR"
    )
    assert watcher.seen == ["before"]


async def test_middleware_may_replace_the_input_and_the_result():
    class Shouting:
        async def before(self, name, inputs, context):
            context.data["was"] = inputs["name"]
            return {"name": inputs["name"].upper()}

        def after(self, name, inputs, result, context):
            return result | context.data

    result = await executor_of(greet, middleware=[Shouting()]).execute("greet", {"name": "ann"})

    assert result == {"hello": "ANN", "was": "ann"}


@pytest.mark.parametrize(
    ("inputs", "named"), [({}, "name"), ({"name": 1}, "name"), ({"name": "", "x": 1}, "x")]
)
async def test_input_that_breaks_the_schema_is_refused_by_name(inputs, named):
    with pytest.raises(Rejection, match=named) as raised:
        await executor_of(greet).execute("greet", inputs)
    assert raised.value.code == "SCHEMA_VALIDATION_ERROR"


async def test_an_operation_gets_its_own_types_and_services_and_answers_those_of_json():
    @operation(services=["rates"])
    async def convert(price: Decimal, on: date, rates):
        return {"price": price * rates[on], "on": on, "sum": Total(1)}

    executor = executor_of(convert, services={"rates": {date(2026, 1, 2): 2}})

    result = await executor.execute("convert", {"price": "1.10", "on": "2026-01-02"})
    assert result == {"price": "2.20", "on": "2026-01-02", "sum": {"total": 1}}


async def test_a_plain_operation_streams_as_one_chunk_with_a_warning(caplog):
    assert await read(executor_of(greet).stream("greet", {"name": "ann"})) == [{"hello": "ann"}]
    assert "greet does not stream" in caplog.text


async def test_a_streaming_operation_is_not_executed():
    assert await code_of(executor_of(echo).execute("echo", {"chunks": []})) == "STREAMING_ACTION"


async def test_a_plain_result_that_breaks_its_schema_is_a_bug():
    async def tally() -> Total:
        return {"total": "two"}

    with pytest.raises(TypeError, match="tally breaks its schema"):
        await executor_of(tally).execute("tally")


async def test_a_failure_ends_the_stream_without_after_middleware():
    async def fail():
        yield {"n": 1}
        raise OSError("disk")

    watcher = Watcher()
    chunks = executor_of(fail, middleware=[watcher]).stream("fail")

    assert await anext(chunks) == {"n": 1}
    with pytest.raises(OSError, match="disk"):
        await anext(chunks)
    assert watcher.seen == ["before"]


async def test_only_a_declared_refusal_reaches_the_caller():
    @operation(errors=["SOLD_OUT"])
    async def buy(code: str):
        raise Refusal(code)

    assert await code_of(executor_of(buy).execute("buy", {"code": "SOLD_OUT"})) == "SOLD_OUT"
    with pytest.raises(RuntimeError, match="buy raised OTHER, which is not declared"):
        await executor_of(buy).execute("buy", {"code": "OTHER"})


async def test_cancelling_stops_the_stream_between_chunks_and_inside_nested_calls():
    seen = []

    async def inner(context):
        try:
            while True:
                seen.append("chunk")
                yield {}
        finally:
            await asyncio.sleep(0)
            seen.append(f"cleaned, cancelled={context.cancel_token.is_cancelled}")

    async def outer(context):
        async with aclosing(context.stream("inner")) as chunks:
            async for chunk in chunks:
                yield chunk

    token = CancelToken()
    chunks = executor_of(inner, outer).stream("outer", cancel_token=token)
    await anext(chunks)
    token.cancel()

    assert await code_of(anext(chunks)) == "EXECUTION_CANCELLED"
    assert seen == ["chunk", "cleaned, cancelled=True"]


async def test_leaving_a_nested_stream_does_not_cancel_its_caller():
    async def first_of(context):
        async with aclosing(context.stream("echo", {"chunks": [{"n": 1}, {"n": 2}]})) as chunks:
            first = await anext(chunks)
        yield first
        yield {"done": True}

    assert await read(executor_of(echo, first_of).stream("first_of")) == [{"n": 1}, {"done": True}]


async def test_a_nested_call_is_made_as_the_same_caller():
    async def who(context):
        return {"sub": context.identity.sub, "chain": list(context.call_chain)}

    async def ask(context):
        return await context.execute("who")

    result = await executor_of(who, ask).execute("ask", identity=Identity("ann"))

    assert result == {"sub": "ann", "chain": ["ask", "who"]}


async def test_calls_may_not_go_in_a_circle_or_deeper_than_32():
    async def ping(context):
        return await context.execute("pong")

    async def pong(context):
        return await context.execute("ping")

    async def down(levels: int, context):
        return await context.execute("down", {"levels": levels - 1}) if levels > 1 else "bottom"

    executor = executor_of(ping, pong, down)

    assert await executor.execute("down", {"levels": 32}) == "bottom"
    with pytest.raises(RecursionError, match="deeper than 32"):
        await executor.execute("down", {"levels": 33})
    with pytest.raises(RecursionError, match="ping > pong > ping"):
        await executor.execute("ping")


async def test_a_stateful_call_must_name_a_known_instance():
    async def start(context):
        return context.instance

    @operation(stateful=True)
    async def say():
        return "heard"

    executor = executor_of(start, say)
    instance = await executor.execute("start")

    assert await executor.execute("say", instance=instance) == "heard"
    assert await code_of(executor.execute("say", instance="other")) == "NOT_FOUND"
    assert await code_of(executor.execute("say")) == "GENERAL_INVALID_INPUT"
    assert await code_of(executor.execute("start", instance=instance)) == "GENERAL_INVALID_INPUT"
