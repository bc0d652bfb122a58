import copy
import tracemalloc
from collections.abc import AsyncIterator

import pytest

from tests.support.operations import Total, Watcher, echo, executor_of, read
from wakeline import Rejection, operation


async def merged(*chunks):
    watcher = Watcher()
    await read(executor_of(echo, middleware=[watcher]).stream("echo", {"chunks": list(chunks)}))
    return watcher.result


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
