"""A loopback server that answers from a script."""

import asyncio
import itertools
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web

DONE = '{"done":true}\n'
STREAM = {"content-type": "application/x-ndjson"}
_tokens = itertools.count()


@dataclass
class Answer:
    body: str = ""
    status: int = 200
    headers: dict = field(default_factory=STREAM.copy)
    cut: bool = False
    hang: bool = False
    """Sends the body, and then nothing."""
    gate: asyncio.Event | None = None


@dataclass
class Asked:
    method: str
    query: dict
    headers: dict
    body: bytes
    left: asyncio.Event = field(default_factory=asyncio.Event)


class Scripted:
    """`script` is a list of answers, or a function from the request to one. Past the list, requests wait."""

    def __init__(self, script):
        self.script = script
        self.requests = []
        self._arrival = asyncio.Condition()
        self._runner = web.ServerRunner(
            web.Server(self._answer, handler_cancellation=True), shutdown_timeout=0.01
        )

    async def start(self):
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def stop(self):
        await self._runner.cleanup()

    def sent(self, parameter):
        return [request.query.get(parameter) for request in self.requests]

    async def asked(self, count):
        async with asyncio.timeout(30), self._arrival:
            await self._arrival.wait_for(lambda: len(self.requests) >= count)

    async def _answer(self, request):
        asked = Asked(request.method, dict(request.query), request.headers, await request.content.read())
        answer = self.script(asked) if callable(self.script) else self.script.pop(0) if self.script else None
        self.requests.append(asked)
        try:
            async with self._arrival:
                self._arrival.notify_all()
            if answer is None or answer.gate:
                await (answer.gate if answer else asyncio.Event()).wait()
            response = web.StreamResponse(status=answer.status, headers=answer.headers)
            await response.prepare(request)
            await response.write(answer.body.encode())
            if answer.hang:
                await asyncio.Event().wait()
            if answer.cut:
                request.transport.close()
            return response
        finally:
            asked.left.set()


def entry(id, version=1, **properties):
    return {"entry": {"id": id, "VERSION": version, **properties}}


def removed(id):
    return {"removed": id}


def lines(parts):
    return "".join(json.dumps({"chunk": part}) + "\n" for part in parts)


def feed_headers(phase, limit=2):
    return {**STREAM, "wakeline-phase": phase, "wakeline-limit": str(limit)}


def window(parts, token):
    return Answer(lines([*parts, {"token": token}]) + DONE, headers=feed_headers("window"))


def changes(parts, token, **more):
    return Answer(lines([*parts, {"token": token}]) + DONE, headers=feed_headers("changes"), **more)


def several(consistent=True, caller="ann", **feeds):
    """A reply of several feeds. Each is given as its properties and parts, or as a refusal's status."""
    parts = []
    for name, said in feeds.items():
        if isinstance(said, int):
            parts.append(
                {
                    "feed": name,
                    "status": said,
                    "error": {"code": "UNAUTHENTICATED" if said == 401 else "REFUSED", "message": "No."},
                }
            )
        else:
            heading = {"feed": name, "phase": "changes", "properties": said[0], "key": ["id"]}
            parts += [heading, *said[1:], {"token": str(next(_tokens))}]
    return Answer(
        lines([*parts, {"consistent": consistent, "caller": caller, "idempotency_days": 30}]) + DONE
    )


def value(body, status=200, headers=()):
    return Answer(json.dumps(body), status, {"content-type": "application/json", **dict(headers)})


def refusal(status, code, headers=()):
    return value({"code": code, "message": f"Refused: {code}."}, status, headers)


GONE = refusal(410, "TOKEN_EXPIRED")


def held(feed):
    """The copy as a sorted list such as `["a@1", "b@2"]`."""
    return sorted(f"{entry['id']}@{entry['VERSION']}" for entry in feed.entries())


@asynccontextmanager
async def following(feed):
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(feed.follow())
        try:
            yield
        finally:
            task.cancel()


async def follow_for(feed, server, count):
    """Follows until the server has been asked `count` times. Gives the status and error of that moment."""
    async with following(feed):
        await server.asked(count)
        return feed.status, feed.error
