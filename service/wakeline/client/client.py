"""One service, and the ways to call it."""

import os
from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import aclosing
from typing import Any, Self

import msgspec

from wakeline.client.copies import MemoryCopy, SqliteCopy
from wakeline.client.feed import Feed
from wakeline.client.replica import Replica
from wakeline.client.source import Source
from wakeline.client.transport import Body, Transport, parts_of
from wakeline.client.users import CredentialSource, SignIn, UserSource
from wakeline.protocol import JSON, NDJSON


class Client:
    """Used with `async with`.

    `credential` gives the bearer credential before every request, and may be async. Its argument is
    true when the last one was refused. `user` names who is signed in, and is by default the credential's
    subject. A copy shows nobody the rows or the queued writes of another user.
    """

    def __init__(
        self, url: str, *, credential: CredentialSource | None = None, user: UserSource = None
    ) -> None:
        self._transport = Transport(url, SignIn(credential, user))

    async def __aenter__(self) -> Self:
        await self._transport.sign_in.look_ahead()
        self._transport.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._transport.close()

    def feed(
        self,
        path: str,
        *,
        copy: MemoryCopy | SqliteCopy | None = None,
        criteria: str | Mapping[str, Any] | None = None,
        search: str | None = None,
        sort: str | None = None,
        limit: int | None = None,
        stop: bool = False,
        top: int | None = None,
        offset: int | None = None,
        count: bool = False,
    ) -> Feed:
        """A feed and its copy, by default a new one in memory. Nothing is requested until it is read.

        With `stop` it reads one window, and after it only changes. With `top` it is a live list of
        so many entities in `sort`, from `offset` on, and `count` asks for that list's `total`.
        """
        options = {"criteria": criteria, "search": search, "sort": sort, "limit": limit, "stop": stop}
        source = Source(self._transport.url(path), options | {"top": top, "offset": offset, "count": count})
        return Feed(self._transport, source, copy or MemoryCopy())

    def replica(
        self,
        file: str | os.PathLike[str],
        feeds: Mapping[str, str | Mapping[str, Any]],
        *,
        writes: Mapping[str, str] | None = None,
        shared: Collection[str] = (),
    ) -> Replica:
        """Opens or creates the file of a replica, with no request. Used with `with`.

        `feeds` holds the path of each feed, or its `path` and options, by the name of its table. `writes`
        holds, by the same names, the paths at which entities are created, and under which they are updated
        and deleted. The feeds in `shared` are stored once, and shown to every user.
        """
        return Replica(self._transport, os.fspath(file), feeds, writes or {}, shared)

    async def call(
        self,
        method: str,
        path: str,
        *,
        body: object = None,
        version: int | None = None,
        idempotency_key: str | None = None,
    ) -> Any:
        """Calls a route that answers one value. A call that fails is not sent again.

        With `version`, a write succeeds only if that is still the entity's VERSION. With
        `idempotency_key` it takes effect once, however often the caller sends it.
        """
        headers, data = _value_request(body, JSON)
        if version is not None:
            headers["if-match"] = f'"{version}"'
        if idempotency_key is not None:
            headers["idempotency-key"] = idempotency_key
        return await self._answer(method, path, headers, data)

    async def stream(self, method: str, path: str, *, body: object = None) -> AsyncGenerator[Any, None]:
        """Yields the parts of a reply stream as they arrive.

        It raises if the stream fails or is cut, and closes the connection on `break`.
        """
        headers, data = _value_request(body, NDJSON)
        async with self._transport.send(method, self._transport.url(path), headers, data) as response:
            if response.status == 204:
                return
            async with aclosing(parts_of(response)) as batches:
                async for parts in batches:
                    for part in parts:
                        yield msgspec.json.decode(part)

    async def upload(self, path: str, body: Body, *, type: str, accept: str = "*/*") -> Any:
        """Posts bytes to a route that takes a stream. A `Path` is sent without being read into memory."""
        return await self._answer("POST", path, {"content-type": type, "accept": accept}, body)

    async def _answer(self, method: str, path: str, headers: dict[str, str], body: Body | None) -> Any:
        """The value of a JSON reply, the bytes of any other, and `None` for 204."""
        async with self._transport.send(method, self._transport.url(path), headers, body) as response:
            data = await response.read()
        if response.status == 204:
            return None
        return msgspec.json.decode(data) if response.content_type == JSON else data


def _value_request(body: object, accept: str) -> tuple[dict[str, str], bytes | None]:
    if body is None:
        return {"accept": accept}, None
    return {"accept": accept, "content-type": JSON}, msgspec.json.encode(body)
