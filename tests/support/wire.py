"""Reading replies with parsers that are not ours."""

import asyncio
import email
import email.policy
import inspect
import json

import yaml

NDJSON = {"accept": "application/x-ndjson"}
EVENTS = {"accept": "text/event-stream"}


async def multipart(response, already_read=b""):
    """Every part, ACK and FIN too, as the standard library's MIME parser finds them."""
    head = f"content-type: {response.headers['content-type']}\r\n\r\n".encode()
    message = email.message_from_bytes(head + already_read + await response.read(), policy=email.policy.HTTP)
    assert not message.defects
    load = yaml.safe_load if message.get_content_subtype() == "yaml" else json.loads
    return [load(part.get_payload(decode=True)) for part in message.iter_parts()]


async def ndjson(response, already_read=b""):
    return [json.loads(line) for line in (already_read + await response.read()).splitlines()]


async def next_event(response):
    """The fields of the next server-sent event, or `None` at the end of the stream."""
    while block := await response.content.readuntil(b"\n\n"):
        fields = dict(
            line.split(": ", 1) for line in block.decode().splitlines() if line[:1] not in ("", ":")
        )
        if fields:
            return {**fields, "data": json.loads(fields["data"])}
    return None


async def until(condition):
    """`condition` may be async."""
    async with asyncio.timeout(60):
        while True:
            outcome = condition()
            if await outcome if inspect.isawaitable(outcome) else outcome:
                return
            await asyncio.sleep(0.005)
