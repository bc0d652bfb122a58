"""Calling operations, with or without HTTP."""

import logging
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from types import MappingProxyType
from typing import Any

from sqlalchemy.ext.asyncio import AsyncEngine

from wakeline.auth import Identity
from wakeline.operations.chunks import checked
from wakeline.operations.context import Caller, CancelToken, Context
from wakeline.operations.pipeline import Gate, Pipeline
from wakeline.operations.registry import Registry
from wakeline.operations.sessions import Sessions
from wakeline.operations.signatures import Operation
from wakeline.protocol import InvalidInput, Limits, NotFound, SetupError, StreamingAction

logger = logging.getLogger("wakeline")

MAX_CALL_DEPTH = 32

Opening = AbstractAsyncContextManager[AsyncIterator[Any]]


class Executor:
    """Runs the operations of a registry. Its public methods are `execute` and `stream`.

    A middleware has `before(name, inputs, context)`, `after(name, inputs, result, context)` or both, and
    may return a replacement for the inputs or the result. `approval(name, inputs, context)` returns whether
    the call may go on. Each of them may be async.
    """

    def __init__(
        self,
        registry: Registry,
        *,
        database: AsyncEngine | None = None,
        services: Mapping[str, Any] | None = None,
        middleware: Sequence[Any] = (),
        approval: Gate | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.instance = secrets.token_hex(8)
        self.services: Mapping[str, Any] = MappingProxyType(dict(services or {}))
        self._registry = registry
        self._middleware = tuple(middleware)
        self._approval = approval
        self._limits = limits or Limits()
        self._sessions = database and Sessions(database, self._limits.max_query_seconds)
        self.elsewhere: Callable[[Operation, Mapping[str, Any], Caller, str], Opening] | None = None
        """Opens a call in another process, while a relay runs."""
        self._check_setup()

    async def execute(
        self,
        name: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        identity: Identity | None = None,
        cancel_token: CancelToken | None = None,
        instance: str | None = None,
    ) -> Any:
        """The operation's result, in JSON's own types or as bytes. One that streams raises `StreamingAction`."""
        return await self.value_of(name, inputs or {}, Caller(identity, cancel_token), instance)

    def stream(
        self,
        name: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        identity: Identity | None = None,
        cancel_token: CancelToken | None = None,
        instance: str | None = None,
    ) -> AsyncGenerator[Any, None]:
        """Each chunk as it is produced, or a plain operation's result as the only one. Close it to leave early."""
        return self.chunks_of(name, inputs or {}, Caller(identity, cancel_token), instance)

    async def value_of(
        self, name: str, inputs: Mapping[str, Any], caller: Caller, instance: str | None
    ) -> Any:
        if self._find(name).streaming:
            raise StreamingAction(f"{name} streams. Call it with stream() instead of execute().")
        async with self.open(name, inputs, caller, instance, streaming=False) as results:
            return await anext(results)

    async def chunks_of(
        self, name: str, inputs: Mapping[str, Any], caller: Caller, instance: str | None
    ) -> AsyncGenerator[Any, None]:
        operation = self._find(name)
        if not operation.streaming:
            logger.warning("%s does not stream, so its result is the only chunk.", name)
        async with self.open(name, inputs, caller, instance, streaming=True) as chunks:
            async for chunk in chunks:
                yield chunk if operation.streaming else checked(chunk, 0, operation.yields)

    @asynccontextmanager
    async def open(
        self, name: str, inputs: Mapping[str, Any], caller: Caller, instance: str | None, *, streaming: bool
    ) -> AsyncIterator[AsyncIterator[Any]]:
        """Entering admits the call. The operation runs only as what it answers is read."""
        context = Context(self, name, caller, streaming=streaming)
        _guard(context.call_chain)
        operation = self._find(name)
        stateful = operation.declaration.stateful
        if stateful != (instance is not None):
            raise InvalidInput(
                f"{name} is stateful. Name its instance."
                if stateful
                else f"{name} is not stateful. Name no instance."
            )
        if instance is not None and instance != self.instance:
            if self.elsewhere is None:
                raise no_instance()
            async with self.elsewhere(operation, inputs, caller, instance) as answers:
                yield answers
            return
        pipeline = Pipeline(operation, context, self._middleware)
        await pipeline.admit(dict(inputs), self._approval)
        # An upload takes as long as its sender does.
        max_seconds = (
            self._limits.max_stateful_seconds if stateful and not operation.declaration.stream else None
        )
        async with aclosing(
            pipeline.chunks() if operation.streaming else pipeline.value(max_seconds)
        ) as answers:
            yield answers

    def engine_for(self, identity: Identity | None) -> AsyncEngine:
        if not self._sessions:
            raise SetupError("An operation uses the database. Give the Executor one, as an AsyncEngine.")
        return self._sessions.acting_as(identity.sub if identity else "")

    def _find(self, name: str) -> Operation:
        if name not in self._registry:
            raise NotFound(f"There is no operation {name}.")
        return self._registry[name]

    def _check_setup(self) -> None:
        for each in self._middleware:
            if isinstance(each, type) or not (hasattr(each, "before") or hasattr(each, "after")):
                raise SetupError(
                    f"middleware: {each!r} must be an instance with a before or an after method."
                )
        if self._approval is not None and not callable(self._approval):
            raise SetupError("approval: name a function that takes name, inputs and context.")
        for name, operation in self._registry.items():
            for missing in operation.declaration.services - self.services.keys():
                raise SetupError(f"services: {name} needs {missing}. Add it.")
            if operation.declaration.approval and not self._approval:
                raise SetupError(f"approval: {name} needs it. Name the function that gives it.")


def no_instance() -> NotFound:
    return NotFound("No process has this instance name. It may have ended. Start again to get a new one.")


def _guard(chain: tuple[str, ...]) -> None:
    """An operation may call itself, within the depth. A call that comes back through another is a bug."""
    if len(chain) > MAX_CALL_DEPTH:
        raise RecursionError(f"Calls are nested deeper than {MAX_CALL_DEPTH}: {' > '.join(chain)}")
    if chain[-1] in chain[:-1] and chain[-1] != chain[-2]:
        raise RecursionError(f"Operations call one another in a circle: {' > '.join(chain)}")
