"""A stateful call: run in one process, and read from another through Postgres.

The caller asks the owner to open the call, and then pulls its answers batch by batch. An upload is
pulled the other way. Nothing is sent that was not asked for, which is the back-pressure, and nothing is
asked twice, so a lost message ends in a timeout and never in a gap or a second run. The owner closes a
call whose caller has fallen silent.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from datetime import timedelta
from typing import Any, Self, assert_never

import msgspec
from msgspec import Struct

from wakeline.auth import Identity
from wakeline.calls.mailbox import Mailbox
from wakeline.calls.pump import Pump
from wakeline.calls.runner import Runner, no_answer, no_instance, split_upload
from wakeline.database import Database
from wakeline.operations import Call, CancelToken, Operation, Upload
from wakeline.protocol import ExecutionCancelled, Refusal, Rejection, error_body, plain, rejection_from

logger = logging.getLogger("wakeline")


class RelayMessage(Struct, frozen=True, kw_only=True, tag=True):
    """What processes say to one another. During an upgrade two releases do, so fields are only ever added."""

    stream: str
    """Chosen by the caller. At most one question about a stream is open, so it also addresses the answer."""


class RelayQuestion(RelayMessage, frozen=True, kw_only=True):
    sender: str


class Open(RelayQuestion, frozen=True, kw_only=True):
    """Admit this call, and keep its answers as `stream`."""

    name: str
    inputs: dict[str, Any]
    identity: Identity | None
    chain: tuple[str, ...]
    upload: tuple[str, str, str | None] | None
    """The stream that the sender keeps it as, its type, and the type to answer in."""
    trace_id: str | None = None


class Pull(RelayQuestion, frozen=True, kw_only=True):
    pass


class Answer(RelayMessage, frozen=True, kw_only=True):
    items: list[bytes] | None = None
    """`None` at the end of the stream."""
    error: dict[str, Any] | None = None
    refused: bool = False
    """The error is the operation's own, even where its code is also one of the service's."""


class Keep(RelayMessage, frozen=True, kw_only=True):
    """The reader is still there, though it may not be reading."""


class Close(RelayMessage, frozen=True, kw_only=True):
    pass


_decoder: "msgspec.json.Decoder[Open | Pull | Answer | Keep | Close]" = msgspec.json.Decoder(
    Open | Pull | Answer | Keep | Close
)


def _pack(value: Any) -> bytes:
    return b"b" + value if isinstance(value, bytes) else b"j" + msgspec.json.encode(value)


def _unpack(item: bytes) -> Any:
    return item[1:] if item.startswith(b"b") else msgspec.json.decode(item[1:])


class Relay:
    def __init__(self, runner: Runner, database: Database, explain: Callable[[Exception], Rejection]) -> None:
        """`explain` gives what the caller may be told of an exception."""
        self._runner = runner
        self._explain = explain
        self._name = runner.instance
        self._max_seconds = runner.limits.max_stateful_seconds
        self._mailbox = Mailbox(database, self._name, self._receive)
        self._awaited: dict[str, asyncio.Future[Answer]] = {}
        self._pumps: dict[str, Pump] = {}
        self._leases: dict[str, asyncio.TimerHandle] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        await self._mailbox.__aenter__()
        self._runner.elsewhere = self._call
        return self

    async def __aexit__(self, *_: object) -> None:
        self._runner.elsewhere = None
        await self._mailbox.__aexit__()
        for stream in list(self._pumps):
            self._drop(stream)
        while self._tasks:
            await asyncio.wait(self._tasks)

    @asynccontextmanager
    async def _call(self, operation: Operation, call: Call) -> AsyncIterator[AsyncIterator[Any]]:
        assert call.instance is not None
        owner, stream = call.instance, secrets.token_hex(16)
        values, uploads = split_upload(operation, call.inputs)
        async with AsyncExitStack() as exits:
            offer = None
            for upload in uploads.values():
                offer = (secrets.token_hex(16), upload.type, upload.accept)
                self._pumps[offer[0]] = Pump(nullcontext(upload.stream), _pack)
                exits.callback(self._drop, offer[0])
            exits.callback(lambda: self._spawn(self._tell(owner, Close(stream=stream))))
            exits.callback(asyncio.create_task(self._keep(owner, stream)).cancel)
            opening = Open(
                stream=stream,
                sender=self._name,
                name=call.name,
                inputs=plain(values),
                identity=call.identity,
                chain=call.chain,
                upload=offer,
                trace_id=call.trace_id,
            )
            await self._ask(owner, opening)
            yield self._pull(owner, stream, CancelToken(call.cancel_token))

    async def _pull(self, keeper: str, stream: str, token: CancelToken) -> AsyncIterator[Any]:
        while (items := await self._ask(keeper, Pull(stream=stream, sender=self._name))) is not None:
            for item in items:
                token.check()
                yield _unpack(item)
            token.check()

    async def _keep(self, owner: str, stream: str) -> None:
        while True:
            await asyncio.sleep(self._max_seconds / 4)
            await self._tell(owner, Keep(stream=stream))

    async def _ask(self, recipient: str, question: RelayQuestion) -> list[bytes] | None:
        awaited = self._awaited[question.stream] = asyncio.Future[Answer]()
        try:
            async with asyncio.timeout(self._max_seconds):
                if not await self._send(recipient, question):
                    raise no_instance()
                answer = await awaited
        except TimeoutError:
            raise no_answer(self._max_seconds) from None
        finally:
            del self._awaited[question.stream]
        if answer.error:
            rebuild = Refusal if answer.refused else rejection_from
            raise rebuild(answer.error["code"], answer.error["message"], details=answer.error.get("details"))
        return answer.items

    async def _tell(self, recipient: str, message: RelayMessage) -> None:
        with suppress(Rejection):  # The database is away. The other side has its time limit.
            await self._send(recipient, message)

    async def _send(self, recipient: str, message: RelayMessage) -> bool:
        lifetime = timedelta(seconds=self._max_seconds)
        return await self._mailbox.send(recipient, msgspec.json.encode(message), lifetime)

    def _receive(self, data: bytes) -> None:
        try:
            message = _decoder.decode(data)
        except (msgspec.DecodeError, RecursionError):
            logger.exception("A message from another process cannot be read.")
            return
        match message:
            case Open():
                self._open(message)
                self._spawn(self._answer(message))
            case Pull():
                self._spawn(self._answer(message))
            case Answer():
                if (awaited := self._awaited.get(message.stream)) and not awaited.done():
                    awaited.set_result(message)
            case Keep():
                self._renew(message.stream)
            case Close():
                self._drop(message.stream)
            case _:
                assert_never(message)

    def _open(self, message: Open) -> None:
        inputs = message.inputs
        operation = self._runner.registry.get(message.name)
        if message.upload and operation and operation.options.stream:
            stream, media_type, accept = message.upload
            chunks = self._pull(message.sender, stream, CancelToken())
            inputs[operation.options.stream] = Upload(chunks, media_type, accept)
        call = Call(message.name, inputs, message.identity, self._name, None, message.chain, message.trace_id)
        self._pumps[message.stream] = Pump(self._runner.open(call), _pack)
        self._renew(message.stream)

    async def _answer(self, question: RelayQuestion) -> None:
        """A pull is answered in good time, if need be with nothing, so that a quiet stream stays open."""
        try:
            if (pump := self._pumps.get(question.stream)) is None:
                raise ExecutionCancelled("The other process ended the call: it is stopping, or lost touch.")
            await pump.opened()
            items = await pump.take(self._max_seconds / 4) if isinstance(question, Pull) else []
            answer = Answer(stream=question.stream, items=items)
        except Exception as error:
            told = self._explain(error)
            answer = Answer(stream=question.stream, error=error_body(told), refused=isinstance(told, Refusal))
        await self._tell(question.sender, answer)

    def _renew(self, stream: str) -> None:
        if lease := self._leases.get(stream):
            lease.cancel()
        if stream in self._pumps:
            self._leases[stream] = asyncio.get_running_loop().call_later(
                self._max_seconds, self._drop, stream
            )

    def _drop(self, stream: str) -> None:
        if lease := self._leases.pop(stream, None):
            lease.cancel()
        if pump := self._pumps.pop(stream, None):
            self._spawn(pump.aclose())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
