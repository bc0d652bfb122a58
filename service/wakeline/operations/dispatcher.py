"""Finding the operation that a call names, and the process that is to run it."""

import logging
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from wakeline.auth import Identity
from wakeline.database import Engines, Transaction
from wakeline.operations.chunks import checked
from wakeline.operations.context import Call, Context
from wakeline.operations.declaring import OperationOptions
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
    inherited: dict[str, Operation] = field(default_factory=dict)
    """The entities' operations as other operations call them, bound by no route."""
    inherited_options: dict[str, OperationOptions] = field(default_factory=dict)

    async def execute(self, call: Call, operation: Operation | None = None) -> Any:
        """An `operation` stands in for the one of the call's name."""
        operation = operation or self._find(call.name)
        operation = operation.unstreamed or operation
        if operation.streaming:
            raise StreamingAction(f"{call.name} streams. Call it with stream() instead of execute().")
        async with self.open(call, operation) as results:
            return await anext(results)

    async def stream(self, call: Call) -> AsyncGenerator[Any, None]:
        operation = self._find(call.name)
        if not operation.streaming:
            logger.warning("%s does not stream, so its result is the only chunk.", call.name)
        async with self.open(call) as chunks:
            async for chunk in chunks:
                yield chunk if operation.streaming else checked(chunk, 0, operation.yields)

    @asynccontextmanager
    async def open(self, call: Call, operation: Operation | None = None) -> AsyncIterator[AsyncIterator[Any]]:
        """Entering admits the call. The operation runs only once what it answers is read."""
        _guard((*call.chain, call.name))
        operation = operation or self._find(call.name)
        if operation.options.stateful and call.instance is None:
            raise InvalidInput(f"{call.name} is stateful. Name the instance that is to run it.")
        if call.instance is not None and not operation.options.stateful:
            raise InvalidInput(f"{call.name} is not stateful. Name no instance.")
        opening = self._here if call.instance in (None, self.instance) else self.elsewhere
        if opening is None:
            raise no_instance()
        # An operation that calls another gets the database's own error, and may handle it.
        async with (
            nullcontext() if call.chain or call.transaction else self.rejections(),
            opening(operation, call) as answers,
        ):
            yield answers

    def options_of_inherited(self, name: str) -> OperationOptions:
        return self.inherited_options.get(name) or OperationOptions()

    def rejections(self) -> AbstractAsyncContextManager[None]:
        return self.engines.rejections() if self.engines else nullcontext()

    def transaction(self, identity: Identity | None, table: str | None) -> Transaction:
        """`table` is the first that it writes; `None` where a component's own operation takes part."""
        assert self.engines
        hooked = self.middleware or self.approval  # These may call one.
        if hooked and any(each.options.transaction for each in self.registry.values()):
            table = None
        return self.engines.transaction(identity.sub if identity else "", table)

    @asynccontextmanager
    async def _here(self, operation: Operation, call: Call) -> AsyncIterator[AsyncIterator[Any]]:
        if operation.options.transaction and not call.transaction:
            answers = self._in(self.transaction(call.identity, None), operation, call)
        elif call.transaction and call.chain and (operation.options.transaction or operation.inherited):
            answers = self._in(call.transaction.savepoint(), operation, call)
        else:
            answers = await self._admitted(operation, call)
        async with aclosing(answers):
            yield answers

    async def _in(
        self, opening: AbstractAsyncContextManager[Transaction], operation: Operation, call: Call
    ) -> AsyncGenerator[Any, None]:
        """The result is given only once it stands."""
        async with opening as transaction:
            answers = await self._admitted(operation, replace(call, transaction=transaction))
            (result,) = [each async for each in answers]
        yield result

    async def _admitted(self, operation: Operation, call: Call) -> AsyncGenerator[Any, None]:
        pipeline = Pipeline(operation, Context(self, call, operation.streaming), self.middleware)
        await pipeline.admit(dict(call.inputs), self.approval)
        if operation.streaming:
            return pipeline.chunks()
        timed = operation.options.stateful and not operation.options.stream  # An upload sets its own pace.
        return pipeline.value(self.max_stateful_seconds if timed else None)

    def _find(self, name: str) -> Operation:
        if operation := self.registry.get(name) or self.inherited.get(name):
            return operation
        raise NotFound(f"There is no operation {name}.")


def no_instance() -> NotFound:
    return NotFound("No process has this instance name. It may have ended. Start again to get a new one.")


def _guard(chain: tuple[str, ...]) -> None:
    """An operation may call itself, within the depth. A call that comes back through another is a bug."""
    if len(chain) > MAX_CALL_DEPTH:
        raise RecursionError(f"Calls are nested deeper than {MAX_CALL_DEPTH}: {' > '.join(chain)}")
    if chain[-1] in chain[:-1] and chain[-1] != chain[-2]:
        raise RecursionError(f"Operations call one another in a circle: {' > '.join(chain)}")
