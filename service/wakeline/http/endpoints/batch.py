"""`POST /_wakeline/batch`: several calls that take effect together."""

import asyncio
from contextlib import suppress
from typing import Annotated, TypeAlias

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from wakeline.calls import Batch, CallResult, RouteCall, run_batch
from wakeline.changelog import replaced_ids
from wakeline.entities import Preconditions
from wakeline.http.endpoints.base import Endpoint, Runtime
from wakeline.http.endpoints.entities import EntityEndpoint
from wakeline.http.endpoints.operations import OperationEndpoint
from wakeline.http.replies import Reply, value_reply
from wakeline.http.requests import Request
from wakeline.protocol import (
    JSON,
    VALUE_TYPES,
    InvalidInput,
    Rejection,
    SchemaViolation,
    TooLarge,
    Unauthenticated,
    decode,
    exactly,
    status_of,
)

_MAX_CALLS = 1000
_MAX_HISTORIES = 50
_SeenId: TypeAlias = Annotated[str, Meta(pattern=r"^[^\x00]*$")]
_AskedReference: TypeAlias = tuple[Annotated[int, Meta(ge=0)], str]
_Marks: TypeAlias = Annotated[
    dict[Annotated[str, Meta(min_length=1)], _AskedReference], Meta(max_length=2 * _MAX_CALLS)
]


class _AskedCall(Struct, frozen=True, forbid_unknown_fields=True):
    """`body` and `expect` stay text until the call is admitted, so a refused one costs little."""

    method: str
    path: str
    body: Raw = Raw(b"null")
    use: dict[str, _AskedReference] = {}
    substitute: _Marks = {}
    version: int | None = None
    expect: Raw = Raw(b"{}")


class _AskedBatch(Struct, frozen=True, forbid_unknown_fields=True):
    calls: list[Raw]
    caller: str | UnsetType | None = UNSET
    """Who the client believes that it is, so that one user's queue is never sent as another."""
    after: list[str] = []
    seen: Annotated[dict[str, list[_SeenId]], Meta(max_length=_MAX_HISTORIES)] = {}


class BatchEndpoint(Endpoint):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def answer(self, request: Request) -> Reply:
        try:
            request.refuse_parameters()
            media_type = request.negotiate(VALUE_TYPES)
            batch = await self._read(request)
            results = await run_batch(self._runtime.runner, batch) if batch.calls else []
        except Rejection as rejection:
            await self._tell_whether_applied(request, rejection)
            raise
        shown = {"results": [CallResult(each.status, each.body) for each in results]}
        days = f"{self._runtime.limits.idempotency_days:g}"
        return value_reply(shown, media_type, 200, {"wakeline-idempotency-days": days})

    async def _read(self, request: Request) -> Batch:
        asked: _AskedBatch | None = await request.body.value(exact_numbers=True, shape=_AskedBatch)
        if asked is None:
            raise SchemaViolation('The body is empty. Send {"calls": […]}.')
        if len(asked.calls) > _MAX_CALLS:
            raise TooLarge(f"A batch has at most {_MAX_CALLS} calls. Split it, or import a sheet.")
        if isinstance(asked.caller, str) and request.identity is None:  # It says why: 401, or 503.
            request.identity = await self._runtime.admission.known_caller(request)
        if asked.caller not in (UNSET, request.caller):
            raise Unauthenticated("The batch names another caller than the credential does.")
        calls = []
        for index, each in enumerate(asked.calls):
            try:
                calls.append(await self._admit(request, each, index))
            except Rejection as rejection:
                rejection.details["call"] = index
                raise
            # Its key belongs to its caller, whom `authenticate` may have failed to name at first (G14).
            request.identity = request.identity or calls[-1].identity
            await asyncio.sleep(0)  # Admitting need never wait, and a thousand would hold up other requests.
        replaced = await replaced_ids(self._runtime.changelog, asked.seen) if asked.seen and calls else []
        return Batch(calls, request.identity, request.idempotency_key(), asked.after, replaced)

    async def _admit(self, whole: Request, text: Raw, index: int) -> RouteCall:
        max_depth = whole.limits.max_input_depth
        asked: _AskedCall = decode(bytes(text), JSON, max_depth=max_depth, shape=_AskedCall)
        for name, (source, _) in (*asked.use.items(), *asked.substitute.items()):
            if source >= index:
                raise InvalidInput(
                    f"{name} is taken from call {source}, which does not come before this one."
                )
        request = await whole.subrequest(asked.method, asked.path, _body_of(asked))
        request.refuse_parameters()
        endpoint = self._runtime.endpoints[request.route]
        if isinstance(endpoint, EntityEndpoint):
            given, finds_entity = request.inputs, request.route.endpoint != "create"
        elif isinstance(endpoint, OperationEndpoint) and endpoint.target.operation.options.transaction:
            given, finds_entity = endpoint.target.given({}, request.inputs), False
        else:
            raise InvalidInput(
                "A batch takes an entity's get, create, update, replace and delete, "
                "and operations with transaction=True."
            )
        expected = decode(bytes(asked.expect), JSON, max_depth=max_depth, exact_numbers=True)
        if not isinstance(expected, dict):
            raise SchemaViolation("expect must be an object.")
        if (asked.version is not None or expected) and not finds_entity:
            raise InvalidInput("version and expect apply to an entity's get, update, replace and delete.")
        versions = None if asked.version is None else (str(asked.version),)
        return RouteCall(
            target=endpoint.target,
            identity=request.identity,
            variables=request.variables,
            given=given,
            body=await request.body.properties(exact_numbers=endpoint.target.exact_numbers),
            preconditions=Preconditions(versions=versions, expected=expected),
            use=asked.use,
            substitute=asked.substitute,
        )

    async def _tell_whether_applied(self, request: Request, rejection: Rejection) -> None:
        """A batch whose reply was lost may be refused when it is sent again, as after a deploy."""
        if status_of(rejection) >= 500 or isinstance(rejection, Unauthenticated):
            return
        with suppress(InvalidInput, Unauthenticated):  # The key is malformed, or its owner unknown.
            if key := request.idempotency_key():
                rejection.details["applied"] = await key.is_stored(self._runtime.database)


def _body_of(call: _AskedCall) -> bytes:
    """With `null` for each property in `use`, so that `io:input` and a host's guards judge those too."""
    body = bytes(call.body)
    if body != b"null" and not body.startswith(b"{"):
        raise SchemaViolation("The body must be an object.")
    members = [b"" if body == b"null" else body[1:-1].strip(), exactly(dict.fromkeys(call.use))[1:-1]]
    return b"{%b}" % b",".join(filter(None, members)) if any(members) else b""
