import contextlib
import email
import json
import tracemalloc
from decimal import Decimal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from wakeline.protocol import (
    JSON,
    NDJSON,
    STREAM_TYPES,
    YAML,
    InvalidInput,
    NotAcceptable,
    decode,
    encode,
    framing_for,
    negotiate,
)

TEXTS = st.text() | st.sampled_from(
    ["089", "1e5", "no", "0x1f", "--cut", "\r\n--cut--", "a\n--cut\n", "~", "2026-01-05"]
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXTS,
    lambda items: st.lists(items, max_size=3) | st.dictionaries(TEXTS, items, max_size=3),
    max_leaves=6,
)


@given(VALUES, st.sampled_from([JSON, YAML]))
def test_a_value_is_read_back_as_written(value, media_type):
    assert decode(encode(value, media_type), media_type, max_depth=64) == value


@given(st.binary() | st.text("[]{}:,-&*!\"'a1 \n").map(str.encode), st.sampled_from([JSON, YAML]))
def test_any_body_is_read_as_json_values_or_refused(body, media_type):
    with contextlib.suppress(InvalidInput):
        assert json.dumps(decode(body, media_type, max_depth=64))


@given(
    st.lists(st.dictionaries(TEXTS, VALUES, max_size=2), min_size=1, max_size=3),
    st.sampled_from([JSON, YAML]),
)
def test_no_value_forges_a_part_for_the_standard_librarys_mime_parser(parts, media_type):
    framing = framing_for(media_type)
    lines = b"\n".join(encode(part, JSON) for part in parts)
    body = framing.opening() + framing.heartbeat() + framing.parts(lines) + framing.ending()
    message = email.message_from_bytes(f"content-type: {framing.content_type}\r\n\r\n".encode() + body)
    read = json.loads if media_type == JSON else yaml.safe_load
    assert [read(part.get_payload(decode=True)) for part in message.get_payload()] == ["ACK", *parts, "FIN"]


@pytest.mark.parametrize("media_type", [JSON, YAML])
@pytest.mark.parametrize("depth", [65, 1_000_000])
def test_nesting_past_the_limit_is_refused(media_type, depth):
    assert decode(b"[" * 64 + b"]" * 64, media_type, max_depth=64)
    with pytest.raises(InvalidInput, match="limit of 64, WAKELINE_MAX_INPUT_DEPTH"):
        decode(b"[" * depth + b"]" * depth, media_type, max_depth=64)


@pytest.mark.parametrize("media_type", [JSON, YAML])
def test_a_number_that_no_float_holds_is_refused(media_type):
    with pytest.raises(InvalidInput, match="out of range"):
        decode(b"[1e999]", media_type, max_depth=64)


@pytest.mark.parametrize(
    ("body", "told"),
    [
        (b"a: &a [1]\nb: *a", "line 2: aliases"),
        (b"a: !!set {}", "line 1: aliases and tags"),
        (b"a: 1\na: 2", "line 2: a appears twice"),
        (b"[a]: 1", "a key must be text"),
        (b"a\n---\nb", "line 2: a second document"),
        (b"9" * 5000, "out of range"),
    ],
    ids=lambda _: "",
)
def test_yaml_that_json_could_not_say_is_refused(body, told):
    with pytest.raises(InvalidInput, match=told):
        decode(body, YAML, max_depth=64)


def test_yaml_has_the_types_of_json_and_no_others():
    body = b"1: [no, 089, 2026-01-05, '1', -1, 1.10, 1e5, ~, True]\n'':\nblock: >-\n  7"

    assert decode(body, YAML, max_depth=64, exact_numbers=True) == {
        "1": ["no", "089", "2026-01-05", "1", -1, Decimal("1.10"), 100_000, None, True],
        "": None,
        "block": "7",
    }


@pytest.mark.parametrize("media_type", [JSON, YAML])
def test_a_body_may_begin_with_a_byte_order_mark(media_type):
    assert decode("[1]".encode("utf-8-sig"), media_type, max_depth=64) == [1]


def test_reading_yaml_takes_little_more_memory_than_its_value():
    body = b"[" + b"1," * 10_000 + b"]"
    tracemalloc.start()
    try:
        decode(body, YAML, max_depth=64)
        assert tracemalloc.get_traced_memory()[1] < 20 * len(body)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        ("", JSON),
        ("*/*", JSON),
        ("Application/YAML; charset=utf-8", YAML),
        ("application/x-ndjson, application/json", NDJSON),
        ("application/json;q=0, application/*", YAML),
        ("application/json;q=0.1, application/x-ndjson;q=0.5", NDJSON),
    ],
)
def test_accept_chooses_by_weight_and_then_by_order(accept, chosen):
    assert negotiate(accept, STREAM_TYPES) == chosen


@given(st.text("ajson/*;q=0.,; \t"))
def test_any_accept_is_answered_or_refused(accept):
    with contextlib.suppress(NotAcceptable):
        assert negotiate(accept, STREAM_TYPES) in STREAM_TYPES
