"""A request as an endpoint sees it: its path, headers and caller. Each is parsed when it is asked for."""

import asyncio
import time
from collections import Counter
from collections.abc import Coroutine, Iterable, Mapping
from functools import lru_cache
from math import inf
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from wakeline.auth import EXPIRED, Identity
from wakeline.calls import IdempotencyKey
from wakeline.http.bodies import BodyReceiver, RequestBody
from wakeline.http.litestar_internals import LitestarRequest
from wakeline.http.routing import raw_path_of
from wakeline.http.subrequests import SUBREQUEST, SignIns, Subrequest
from wakeline.manifest import Route, UploadRule
from wakeline.operations import Upload
from wakeline.protocol import (
    JSON,
    STREAM_TYPES,
    YAML,
    ExecutionCancelled,
    InvalidInput,
    Limits,
    Rejection,
    Unauthenticated,
    negotiate,
)

T = TypeVar("T")
_LONGEST_KEY = 255
_ANY_UPLOAD = UploadRule(property="")


class Request:
    variables: dict[str, str]
    """Those of the path."""
    claims: Mapping[str, str] = {}
    """The variables that `map:claims` adds."""
    identity: Identity | None = None
    sign_ins: SignIns | None = None
    """Set where `authenticate` identified the caller, so that it can be asked again."""
    compressible = False
    """Its reply is compressed for a client that asks, unless it is small or endless."""
    _receiver: BodyReceiver | None = None

    def __init__(
        self, connection: LitestarRequest, limits: Limits, pattern: str = "", route: Route | None = None
    ) -> None:
        self.started = time.perf_counter()
        self.connection = connection
        self.limits = limits
        self.pattern = pattern
        """The path of its handler. Logs and metrics name it, since a URL may hold a token."""
        scope: Mapping[str, Any] = connection.scope
        self.method: str = scope["method"]
        self.raw_path = raw_path_of(scope)
        self.raw_headers: dict[bytes, bytes] = dict(lines := scope["headers"])
        if len(self.raw_headers) < len(lines):
            self.raw_headers = _joined(lines)
        self.waiting_parent: Subrequest[Request] | None = scope.get(SUBREQUEST)
        """Set where this is a part of another request, which waits for it to be admitted."""
        self._query: bytes = scope["query_string"]
        self._route = route

    @property
    def route(self) -> Route:
        assert self._route
        return self._route

    @property
    def cache_seconds(self) -> int | None:
        return self._route.cache_seconds if self._route else None

    @property
    def base(self) -> str:
        """What stands before the path of a handler that has no variables."""
        scope = self.connection.scope
        return scope.get("root_path", "") + scope["path"].removesuffix(self.pattern)

    @property
    def path(self) -> str:
        """As the client wrote it, escapes and all."""
        return self.raw_path.decode("latin-1")

    @property
    def caller(self) -> str | None:
        return self.identity.sub if self.identity else None

    @property
    def inputs(self) -> dict[str, str]:
        return self._values_of(self.route.inputs)

    @property
    def scope(self) -> dict[str, str]:
        return self._values_of(self.route.scope)

    @property
    def parameters(self) -> Mapping[str, str]:
        return _parameters_in(self._query)

    def refuse_parameters(self) -> None:
        if names := self.parameters:
            raise InvalidInput(f"There is no parameter {min(names)}. This route takes none.")

    def idempotency_key(self) -> IdempotencyKey | None:
        key = self.header("idempotency-key")
        if key is None or self.method == "GET":
            return None
        if not 0 < len(key) <= _LONGEST_KEY:
            raise InvalidInput(f"An idempotency-key has 1 to {_LONGEST_KEY} characters. Send a new UUID.")
        if self.identity is None and self.header("authorization"):
            # An anonymous route would take a repeat whose credential has expired for another caller's.
            raise Unauthenticated("The credential is not good, and an idempotency-key belongs to its caller.")
        return IdempotencyKey(self.caller, key)

    def refuse_idempotency_key(self) -> None:
        """To ignore a key would leave its sender believing that a repeat is safe."""
        if self.method != "GET" and self.header("idempotency-key") is not None:
            raise InvalidInput(
                "This route cannot honour an idempotency-key. Only an entity's create, update, replace and "
                "delete can, and operations with transaction=True."
            )

    def header(self, name: str) -> str | None:
        value = self.raw_headers.get(name.encode())
        return None if value is None else value.decode("latin-1")

    def negotiate(self, offered: tuple[str, ...]) -> str:
        """Among framings, the route's own is the one for a client that has no preference."""
        accept = self.header("accept") or ""
        if offered is STREAM_TYPES:
            # A client that is generated from the description asks for the type of the reply.
            accept = accept.replace("multipart/json", JSON).replace("multipart/yaml", YAML)
            if self._route and (own := self._route.framing):
                offered = (own, *(each for each in offered if each != own))
        return negotiate(accept, offered)

    @property
    def body(self) -> RequestBody:
        return RequestBody(self._incoming(), self.raw_headers, self.limits, self.check_caller)

    def upload(self) -> Upload:
        """The body, unparsed, as the route's `map:stream` takes it."""
        rule = self.route.upload or _ANY_UPLOAD
        chunks, media_type = self.body.stream(rule)
        return Upload(chunks, media_type, self.negotiate(rule.produces) if rule.produces else None)

    async def subrequest(self, method: str, target: str, body: bytes = b"") -> "Request":
        """Admitted as if it were asked alone, and not answered. `target` is a path below `base`, and a query.

        Raises the `Rejection` that it would get.
        """
        part = await Subrequest[Request](self.connection).ask(method, self.base, target, body)
        if part.sign_ins:
            self.sign_ins = self.sign_ins or SignIns()
            self.sign_ins.answers += part.sign_ins.answers
        return part

    @property
    def seconds_to_next_check(self) -> float:
        """When `check_caller` may next have something to say."""
        to_expiry = self.identity.expires_at - time.time() if self.identity else inf
        return min(to_expiry, self.sign_ins.seconds_to_next_check) if self.sign_ins else to_expiry

    async def check_caller(self) -> None:
        """Raises once the credential has expired, or `authenticate` answers otherwise than at first."""
        if self.identity and self.identity.expires_at <= time.time():
            raise Unauthenticated(EXPIRED)
        if self.sign_ins:
            await self.sign_ins.check()

    async def while_connected(
        self, work: Coroutine[Any, Any, T], ending: "asyncio.Future[Any] | None" = None
    ) -> T:
        """Runs `work` until the client leaves, or `ending` comes. It is cancelled once, and may clean up."""
        ending = ending or self.departure
        task = asyncio.create_task(work)
        try:
            await asyncio.wait((task, ending), return_when=asyncio.FIRST_COMPLETED)
        finally:
            if task.cancel():
                await asyncio.wait((task,))
        if task.cancelled():
            reason = ending.result() if ending.done() and not ending.cancelled() else None
            raise reason if isinstance(reason, Rejection) else ExecutionCancelled
        return task.result()

    @property
    def departure(self) -> "asyncio.Future[None]":
        return self._incoming().listen()

    def close(self) -> None:
        if self._receiver:
            self._receiver.close()

    def _values_of(self, variables: Mapping[str, str]) -> dict[str, str]:
        values = {**self.variables, **self.claims}
        return {name: values[variable] for name, variable in variables.items()}

    def _incoming(self) -> BodyReceiver:
        if self._receiver is None:
            self._receiver = BodyReceiver(self.connection, self.limits.max_body_idle_seconds)
        return self._receiver


def _joined(lines: Iterable[tuple[bytes, bytes]]) -> dict[bytes, bytes]:
    """A header that is sent on several lines is one list."""
    values: dict[bytes, list[bytes]] = {}
    for name, value in lines:
        values.setdefault(name, []).append(value)
    return {name: b", ".join(each) for name, each in values.items()}


@lru_cache(maxsize=256)  # Clients that have caught up all send the same token, again and again.
def _parameters_in(query: bytes) -> Mapping[str, str]:
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except ValueError:
        raise InvalidInput("The query must be UTF-8, percent-encoded.") from None
    parameters = dict(pairs)
    if len(parameters) < len(pairs):
        ((repeated, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidInput(f"The parameter {repeated} is given twice. Give it once.")
    return parameters
