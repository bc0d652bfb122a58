import asyncio
import copy
import tracemalloc
from collections.abc import AsyncIterator
from contextlib import aclosing
from datetime import date
from decimal import Decimal

import msgspec
import pytest

from wakeline import CancelToken, Executor, Identity, Refusal, Registry, Rejection, operation


def executor_of(*functions, **setup):
    registry = Registry()
    for function in functions:
        registry.register(function.__name__, function)
    return Executor(registry, **setup)


async def read(chunks):
    return [chunk async for chunk in chunks]


async def code_of(work):
    with pytest.raises(Rejection) as raised:
        await work
    return raised.value.code


async def echo(chunks: list):
    for chunk in chunks:
        yield chunk


async def greet(name: str) -> dict:
    return {"hello": name}


class Total(msgspec.Struct):
    total: int


class Watcher:
    def __init__(self, label="", seen=None):
        self.label, self.seen = label, [] if seen is None else seen

    def before(self, name, inputs, context):
        self.seen.append(f"before{self.label}")

    async def after(self, name, inputs, result, context):
        self.seen.append(f"after{self.label}")
        self.result = result


async def merged(*chunks):
    watcher = Watcher()
    await read(executor_of(echo, middleware=[watcher]).stream("echo", {"chunks": list(chunks)}))
    return watcher.result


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


@pytest.mark.parametrize(
    ("chunk", "actual"),
    [([{}], "array"), ("a", "string"), (1, "number"), (0.5, "number"), (True, "boolean"), (None, "null")],
)
async def test_a_chunk_that_is_no_object_is_never_delivered(chunk, actual):
    chunks = executor_of(echo).stream("echo", {"chunks": [{"good": 1}, chunk, {}]})

    assert await anext(chunks) == {"good": 1}
    with pytest.raises(Rejection) as raised:
        await anext(chunks)

    assert raised.value.code == "GENERAL_INVALID_INPUT"
    assert raised.value.details == {
        "code": "STREAM_CHUNK_NOT_OBJECT",
        "chunk_index": 1,
        "actual_type": actual,
    }
    assert await read(chunks) == []


async def test_a_generator_that_declares_lists_may_yield_them():
    async def pages() -> AsyncIterator[list[Total]]:
        yield [Total(1), Total(2)]

    assert await read(executor_of(pages).stream("pages")) == [[{"total": 1}, {"total": 2}]]


async def test_objects_merge_and_everything_else_is_replaced():
    result = await merged(
        {"text": "Hello", "meta": {"n": 1, "kept": 1}, "list": [1], "was": {"a": 1}, "will": 1},
        {"text": " world", "meta": {"n": 2, "model": "m"}, "list": [2], "was": None, "will": {"b": 1}},
    )

    meta = {"n": 2, "kept": 1, "model": "m"}
    assert result == {"text": " world", "meta": meta, "list": [2], "was": None, "will": {"b": 1}}


@pytest.mark.parametrize(("levels", "innermost"), [(32, {"left": 1, "right": 1}), (33, {"right": 1})])
async def test_merging_stops_at_32_levels(levels, innermost):
    def nested(value):
        for _ in range(levels - 1):
            value = {"in": value}
        return value

    assert await merged(nested({"left": 1}), nested({"right": 1})) == nested(innermost)


async def test_nothing_alters_a_chunk_that_was_delivered():
    async def reuse():
        chunk = {"meta": {"a": 1}, "list": [1]}
        yield chunk
        chunk["meta"]["b"] = 2
        yield chunk

    class Meddling:
        def after(self, name, inputs, result, context):
            result["list"].clear()

    chunks = executor_of(reuse, middleware=[Meddling()]).stream("reuse")
    kept = [(chunk, copy.deepcopy(chunk)) async for chunk in chunks]

    assert [now for now, _ in kept] == [then for _, then in kept]
    assert kept[0][0] == {"meta": {"a": 1}, "list": [1]}


async def test_chunks_are_not_kept_where_nothing_needs_the_result():
    async def distinct():
        for number in range(200):
            yield {str(number): "x" * 50_000 + str(number)}

    async def peak(**setup):
        chunks = executor_of(distinct, **setup).stream("distinct")
        tracemalloc.start()
        try:
            async for _ in chunks:
                pass
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert await peak() < 1_000_000 < await peak(middleware=[Watcher()])


async def test_the_output_schema_holds_for_the_merged_result_and_retracts_nothing(caplog):
    @operation(output=Total)
    async def tally(last):
        yield {"progress": 1}
        yield {"total": last}

    executor = executor_of(tally)

    assert len(await read(executor.stream("tally", {"last": 2}))) == 2
    assert not caplog.text
    assert await read(executor.stream("tally", {"last": "two"})) == [{"progress": 1}, {"total": "two"}]
    assert "$.total" in caplog.text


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
