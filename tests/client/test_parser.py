import json

import pytest

from wakeline.client import ConnectionLost
from wakeline.client.parts import NdjsonParser
from wakeline.protocol import NDJSON, Refusal, framing_for

PARTS = [{"entry": {"id": "é😀\u2028", "note": '\n{"done":true}\n'}}, {}, [], None, {"token": "t"}]
FRAMING = framing_for(NDJSON)
BODY = FRAMING.heartbeat().join(
    FRAMING.parts(json.dumps(part, ensure_ascii=False).encode()) for part in PARTS
)


def splits(data):
    yield from ([data[:at], data[at:]] for at in range(len(data) + 1))
    yield [data[at : at + 1] for at in range(len(data))]


def read(pieces):
    parser, parts = NdjsonParser(), []
    for piece in pieces:
        if not parser.ended:
            parts += [json.loads(bytes(part)) for part in parser.parts(piece)]
    return parts, parser


def test_a_stream_reads_the_same_split_at_every_byte():
    for pieces in splits(BODY + FRAMING.ending()):
        parts, parser = read(pieces)
        parser.conclude()
        assert parts == PARTS


def test_a_failure_comes_after_the_parts_before_it_split_at_every_byte():
    for pieces in splits(BODY + FRAMING.failure(Refusal("SOLD_OUT", "No more.", details={"left": 0}))):
        parts, parser = read(pieces)
        with pytest.raises(Refusal, match="No more.") as raised:
            parser.conclude()
        assert (parts, raised.value.code, raised.value.details) == (PARTS, "SOLD_OUT", {"left": 0})


def test_a_stream_cut_at_any_byte_is_not_taken_for_whole():
    """G10"""
    whole = BODY + FRAMING.ending()
    for length in range(len(whole)):
        with pytest.raises(ConnectionLost, match="cut"):
            read([whole[:length]])[1].conclude()


@pytest.mark.parametrize(
    "line",
    [b"<html>", b"", b"7", b"{}", b'{"done":false}', b"\xff", b'{"chunk":' + b"[" * 50_000],
    ids=lambda line: repr(line[:16]),
)
def test_a_line_that_is_no_part_ends_the_stream_as_lost(line):
    parts, parser = read([BODY + line + b"\n" + FRAMING.ending()])
    with pytest.raises(ConnectionLost, match="not a part"):
        parser.conclude()
    assert parts == PARTS
