"""`POST /_wakeline/batch`: several calls that take effect together."""

import asyncio
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from wakeline.entities import Preconditions
from wakeline.http.endpoints.base import Endpoint, Runtime
from wakeline.http.endpoints.entities import EntityEndpoint
from wakeline.http.endpoints.transactional import AdmittedCall, Result, TransactionalEndpoint, run_calls
from wakeline.http.replies import Reply, value_reply
from wakeline.http.requests import Request, read_properties, read_value
from wakeline.protocol import (
    VALUE_TYPES,
    InvalidInput,
    Rejection,
    SchemaViolation,
    TooLarge,
    Unauthenticated,
    exactly,
)

T = TypeVar("T")

MAX_CALLS = 1000


class _Asked(Struct, frozen=True, forbid_unknown_fields=True):
    method: str
    path: str
    body: dict[str, Any] | None = None
    use: dict[str, tuple[Annotated[int, Meta(ge=0)], str]] = {}
    version: int | None = None
    expect: dict[str, Any] = {}


class _Batch(Struct, frozen=True, forbid_unknown_fields=True):
    calls: list[Any]
    caller: str | UnsetType | None = UNSET
    """Who the client believes that it is, so that one user's queue is never sent as another."""


class BatchEndpoint(Endpoint):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def answer(self, request: Request) -> Reply:
        request.refuse_parameters()
        media_type = request.negotiate(VALUE_TYPES)
        batch = _converted(await read_value(request, exact_numbers=True), _Batch)
        if len(batch.calls) > MAX_CALLS:
            raise TooLarge(f"A batch has at most {MAX_CALLS} calls. Split it, or import a sheet.")
        if isinstance(batch.caller, str) and request.identity is None:  # It says why: 401, or 503.
            request.identity = await self._runtime.admission.known_caller(request)
        if batch.caller not in (UNSET, request.identity.sub if request.identity else None):
            raise Unauthenticated("The batch names another caller than the credential does.")
        calls = []
        for index, each in enumerate(batch.calls):
            try:
                calls.append(await self._admitted(request, _converted(each, _Asked), index))
            except Rejection as rejection:
                rejection.details["call"] = index
                raise
            await asyncio.sleep(0)  # Admitting need never wait, and a thousand would hold up other requests.
        # Its key belongs to its caller, whom `authenticate` may have failed to name at first (G14).
        request.identity = request.identity or next(filter(None, (c.request.identity for c in calls)), None)
        results = await run_calls(self._runtime, request, calls, batch=True) if calls else []
        shown = {"results": [Result(each.status, each.body) for each in results]}
        days = f"{self._runtime.limits.idempotency_days:g}"
        return value_reply(shown, media_type, 200, {"wakeline-idempotency-days": days})

    async def _admitted(self, outer: Request, asked: _Asked, index: int) -> AdmittedCall:
        for name, (source, _) in asked.use.items():
            if source >= index:
                raise InvalidInput(
                    f"use takes {name} from call {source}, which does not come before this one."
                )
        body = {**(asked.body or {}), **dict.fromkeys(asked.use)}  # So io:input binds what is used too.
        request = await outer.subrequest(asked.method, asked.path, body=exactly(body) if body else b"")
        request.refuse_parameters()
        endpoint = self._runtime.endpoints[request.route]
        if not isinstance(endpoint, TransactionalEndpoint):
            raise InvalidInput(
                "A batch takes an entity's get, create, update, replace and delete, "
                "and operations with transaction=True."
            )
        inherited = isinstance(endpoint, EntityEndpoint)
        if (asked.version is not None or asked.expect) and not (
            inherited and request.route.endpoint != "create"
        ):
            raise InvalidInput("version and expect apply to an entity's get, update, replace and delete.")
        versions = None if asked.version is None else (str(asked.version),)
        return AdmittedCall(
            endpoint,
            request,
            await read_properties(request, exact_numbers=inherited),
            Preconditions(versions=versions, expected=asked.expect),
            asked.use,
        )


def _converted(value: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise SchemaViolation(f"{error}.") from None
