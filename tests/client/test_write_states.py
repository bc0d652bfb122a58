"""The table of a queued write's states. The browser client replays the same file."""

import json
from pathlib import Path

import pytest

from tests.client.scripted import Answer, several, value
from wakeline.client import ConnectionLost, Rejection
from wakeline.client.replica.outbox import Outbox
from wakeline.client.replica.writes import NEXT_STATE, event_of

TABLE = json.loads(Path(__file__).with_name("write-states.json").read_text())


async def test_each_event_takes_a_stored_write_to_the_state_that_the_table_names(scripted, tmp_path):
    server = await scripted([several(notes=({"id": "integer"},))])
    with server.client.replica(
        tmp_path / "r.db", {"notes": "/feed/"}, writes={"notes": "/notes/"}
    ) as replica:
        await replica.sync()
        with replica.write() as draft:
            draft.create("notes", {})
        records = replica._store.records
        for state in TABLE["states"]:
            for event in TABLE["events"]:
                replica.query("update _wakeline_outbox set state = ?", [state])
                with records.file.transaction(writing=True):
                    Outbox(records, "ann").apply(records.write_of("ann", draft.key), event)
                expected = TABLE["next"][state].get(event, state)
                shown = TABLE["states"][expected]["shown_as"]

                assert replica.query("select state from _wakeline_outbox")[0][0] == expected, (state, event)
                assert [write.state for write in replica.writes()] == ([shown] if shown else [])
    assert TABLE["next"] == NEXT_STATE


async def test_each_answer_is_the_event_that_the_table_names(scripted):
    server = await scripted([])
    for answer in TABLE["answers"]:
        said = {name: answer[name] for name in ("code", "details") if name in answer}
        server.script = [Answer(" ", cut=True) if "cut" in answer else value(said, answer["status"])]
        with pytest.raises((Rejection, ConnectionLost)) as failure:
            await server.client.call("POST", "/_wakeline/batch")

        assert event_of(failure.value) == answer["event"], answer
