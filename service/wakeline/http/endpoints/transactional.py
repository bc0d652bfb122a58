"""Calls in one transaction, at most once for each idempotency key (G14). A write is a batch of one."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeAlias

import msgspec
from msgspec import Raw, Struct

from wakeline.database import Transaction
from wakeline.entities import Preconditions
from wakeline.http.endpoints.base import Endpoint, Runtime
from wakeline.http.replies import Reply, WholeReply, value_reply
from wakeline.http.requests import Request
from wakeline.operations import IdempotencyKey, dispatcher_of
from wakeline.protocol import InvalidInput, Rejection, Unauthenticated

_LONGEST_KEY = 255
_canonical = msgspec.json.Encoder(order="sorted", decimal_format="number")


class Result(Struct, frozen=True, omit_defaults=True):
    """It is stored, so fields are only ever added."""

    status: int
    body: Raw = Raw()
    etag: str | None = None

    def reply(self, media_type: str) -> Reply:
        headers = {"etag": self.etag} if self.etag else {}
        if not self.body:
            return WholeReply(self.status, headers=headers)
        return value_reply(self.body, media_type, self.status, headers)


@dataclass(frozen=True)
class AdmittedCall:
    endpoint: "TransactionalEndpoint"
    request: Request
    body: Mapping[str, Any]
    preconditions: Preconditions = field(default_factory=Preconditions)
    use: Mapping[str, tuple[int, str]] = field(default_factory=dict)
    """Properties of the body, each with the earlier call and the property of its output that fill it."""


Run: TypeAlias = Callable[[AdmittedCall, Mapping[str, Raw], Transaction | None], Awaitable[Result]]
"""Takes a call, and the JSON of each property in its `use`."""


class TransactionalEndpoint(Endpoint):
    @abstractmethod
    async def prepare(self) -> tuple[Run, str | None]:
        """Does what needs a connection of its own. An entity's `Run` comes with its table."""


async def run_calls(
    runtime: Runtime, request: Request, calls: Sequence[AdmittedCall], *, batch: bool = False
) -> list[Result]:
    """A refusal in a `batch` names its call."""
    dispatcher, key = dispatcher_of(runtime.executor), _key_of(request, calls)
    prepared = {each: await each.prepare() for each in dict.fromkeys(call.endpoint for call in calls)}
    tables = [table for _, table in prepared.values()]
    transaction = dispatcher.transaction(request.identity, None if None in tables else tables[0])
    transaction.last_call = len(calls) - 1
    results: list[Result] = []
    started = False
    try:
        async with dispatcher.rejections(), transaction:
            lifetime = timedelta(days=runtime.limits.idempotency_days)
            if key and (stored := await key.claim(await transaction.connection(), lifetime)):
                if stored.results is None:
                    return [Result(204)] * len(calls)
                return msgspec.json.decode(stored.results, type=list[Result])
            started = True
            for transaction.call, call in enumerate(calls):
                used = {name: _output_of(results, *source) for name, source in call.use.items()}
                results.append(await prepared[call.endpoint][0](call, used, transaction))
            if key:
                await key.store(
                    await transaction.connection(), msgspec.json.encode(results), transaction.entities
                )
    except Rejection as rejection:
        if batch and started:
            rejection.details["call"] = transaction.call
        raise
    return results


def refuse_key(request: Request) -> None:
    """To ignore a key would leave its sender believing that a repeat is safe."""
    if request.method != "GET" and request.header("idempotency-key") is not None:
        raise InvalidInput(
            "This route cannot honour an idempotency-key. Only an entity's create, update, replace and "
            "delete can, and operations with transaction=True."
        )


def _key_of(request: Request, calls: Sequence[AdmittedCall]) -> IdempotencyKey | None:
    key = request.header("idempotency-key")
    if key is None or request.method == "GET":
        return None
    if not 0 < len(key) <= _LONGEST_KEY:
        raise InvalidInput(f"An idempotency-key has 1 to {_LONGEST_KEY} characters. Send a new UUID.")
    if request.identity is None and request.header("authorization"):
        # An anonymous route would take a repeat whose credential has expired for another caller's.
        raise Unauthenticated("The credential is not good, and an idempotency-key belongs to its caller.")
    asked = [
        (
            each.request.method,
            each.request.route.path,
            each.request.variables,  # Not the claims, which a renewed credential may change.
            each.body,
            each.preconditions,
            each.use,
        )
        for each in calls
    ]
    return IdempotencyKey(request.identity.sub if request.identity else None, key, _canonical.encode(asked))


def _output_of(results: Sequence[Result], index: int, name: str) -> Raw:
    try:
        return msgspec.json.decode(results[index].body, type=dict[str, Raw])[name]
    except (msgspec.DecodeError, KeyError):
        raise InvalidInput(f"use names {name} of call {index}, whose output has no such property.") from None
