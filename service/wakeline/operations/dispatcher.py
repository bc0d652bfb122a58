"""Finding the operation that a call names, and the process that is to run it."""

import logging
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from wakeline.operations.chunks import checked
from wakeline.operations.context import Call, Context
from wakeline.operations.database_errors import as_rejections
from wakeline.operations.engines import Engines
from wakeline.operations.pipeline import Gate, Pipeline
from wakeline.operations.registry import Registry
from wakeline.operations.signatures import Operation
from wakeline.protocol import InvalidInput, NotFound, StreamingAction

logger = logging.getLogger("wakeline")

MAX_CALL_DEPTH = 32

Opening = AbstractAsyncContextManager[AsyncIterator[Any]]


@dataclass(kw_only=True)
class Dispatcher:
    registry: Registry
    engines: Engines | None
    services: Mapping[str, Any]
    middleware: Sequence[Any]
    approval: Gate | None
    max_stateful_seconds: float
    instance: str = field(default_factory=lambda: secrets.token_hex(8))
    elsewhere: Callable[[Operation, Call], Opening] | None = None
    """Opens a call in another process, while a relay runs."""

    async def execute(self, call: Call) -> Any:
        if self._find(call.name).streaming:
            raise StreamingAction(f"{call.name} streams. Call it with stream() instead of execute().")
        async with self.open(call) as results:
            return await anext(results)

    async def stream(self, call: Call) -> AsyncGenerator[Any, None]:
        operation = self._find(call.name)
        if not operation.streaming:
            logger.warning("%s does not stream, so its result is the only chunk.", call.name)
        async with self.open(call) as chunks:
            async for chunk in chunks:
                yield chunk if operation.streaming else checked(chunk, 0, operation.yields)

    @asynccontextmanager
    async def open(self, call: Call) -> AsyncIterator[AsyncIterator[Any]]:
        """Entering admits the call. The operation runs only once what it answers is read."""
        _guard((*call.chain, call.name))
        operation = self._find(call.name)
        if operation.declaration.stateful and call.instance is None:
            raise InvalidInput(f"{call.name} is stateful. Name the instance that is to run it.")
        if call.instance is not None and not operation.declaration.stateful:
            raise InvalidInput(f"{call.name} is not stateful. Name no instance.")
        opening = self._here if call.instance in (None, self.instance) else self.elsewhere
        if opening is None:
            raise no_instance()
        # An operation that calls another gets the database's own error, and may handle it.
        with nullcontext() if call.chain else as_rejections():
            async with opening(operation, call) as answers:
                yield answers

    @asynccontextmanager
    async def _here(self, operation: Operation, call: Call) -> AsyncIterator[AsyncIterator[Any]]:
        pipeline = Pipeline(operation, Context(self, call, operation.streaming), self.middleware)
        await pipeline.admit(dict(call.inputs), self.approval)
        # An upload sets its own pace.
        timed = operation.declaration.stateful and not operation.declaration.stream
        answers = (
            pipeline.chunks()
            if operation.streaming
            else pipeline.value(self.max_stateful_seconds if timed else None)
        )
        async with aclosing(answers):
            yield answers

    def _find(self, name: str) -> Operation:
        if name not in self.registry:
            raise NotFound(f"There is no operation {name}.")
        return self.registry[name]


def no_instance() -> NotFound:
    return NotFound("No process has this instance name. It may have ended. Start again to get a new one.")


def _guard(chain: tuple[str, ...]) -> None:
    """An operation may call itself, within the depth. A call that comes back through another is a bug."""
    if len(chain) > MAX_CALL_DEPTH:
        raise RecursionError(f"Calls are nested deeper than {MAX_CALL_DEPTH}: {' > '.join(chain)}")
    if chain[-1] in chain[:-1] and chain[-1] != chain[-2]:
        raise RecursionError(f"Operations call one another in a circle: {' > '.join(chain)}")
