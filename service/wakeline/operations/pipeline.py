"""One call in this process, in three phases: admit it, emit its chunks, conclude it."""

import asyncio
import inspect
import logging
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from wakeline.database import ANY_ENTITY
from wakeline.operations.apcore_errors import apcore_errors
from wakeline.operations.chunks import BYTES, Yields, checked, merge
from wakeline.operations.context import Context, Upload, transaction_of
from wakeline.operations.signatures import Operation
from wakeline.protocol import (
    ExecutionCancelled,
    Forbidden,
    Refusal,
    SchemaViolation,
    TimedOut,
    Unauthenticated,
    decoded,
    plain,
)

logger = logging.getLogger("wakeline")

Gate = Callable[[str, dict[str, Any], Context], Any]

_ANYONES = "CONSTRAINT_VIOLATION"
"""Any operation may meet this code, in an entity's write that it calls."""


class Pipeline:
    def __init__(self, operation: Operation, context: Context, middleware: Sequence[Any]) -> None:
        self._operation = operation
        self._context = context
        self._before = [each.before for each in middleware if hasattr(each, "before")]
        self._after = [each.after for each in reversed(middleware) if hasattr(each, "after")]

    async def admit(self, inputs: dict[str, Any], gate: Gate | None) -> None:
        operation = self._operation
        self._check_access()
        if operation.options.approval and not (gate and await self._ask(gate, inputs)):
            raise Forbidden(f"This call to {operation.name} needs approval, and did not get it.")
        for before in self._before:
            replaced = await self._ask(before, inputs)
            inputs = inputs if replaced is None else replaced
        self._inputs = inputs
        values, self._uploads = split_upload(operation, inputs)
        self._checked = operation.input.check(values) if operation.input else values

    async def value(self, max_seconds: float | None) -> AsyncGenerator[Any, None]:
        """Nothing has been delivered yet, so a result that breaks its schema fails the call."""
        operation, transaction = self._operation, transaction_of(self._context)
        if transaction and not operation.inherited:
            transaction.entities.add(ANY_ENTITY)
            if operation.options.transaction:
                await transaction.connection()
        try:
            async with asyncio.timeout(max_seconds) as timeout:
                with self._running():
                    result = await operation.run(self._checked, self._uploads, self._context)
        except TimeoutError:
            if max_seconds and timeout.expired():
                raise no_answer(max_seconds) from None
            raise
        if not operation.inherited:
            result = bytes(result) if isinstance(result, BYTES) else plain(result)
        elif self._after or self._context.caller_id:
            result = decoded(result)
        yield await self._conclude(result)

    async def chunks(self) -> AsyncGenerator[Any, None]:
        operation, token = self._operation, self._context.cancel_token
        merging = operation.yields is not Yields.BYTES and (operation.output or self._after)
        merged: Any = {}
        index = 0
        with self._running():
            source = await _settled(operation.run(self._checked, self._uploads, self._context))
            try:
                async for chunk in source:
                    token.check()
                    chunk = checked(chunk, index, operation.yields)
                    if merging:
                        merged = merge(merged, plain(chunk))
                    yield chunk
                    token.check()
                    index += 1
            except GeneratorExit:
                token.cancel()  # The operation's clean-up can then tell why it runs.
                raise
            finally:
                if hasattr(source, "aclose"):
                    await source.aclose()
        try:
            await self._conclude(merged)
        except ExecutionCancelled:
            raise
        except Exception:
            logger.exception("%s failed after its last chunk. Its chunks stand.", operation.name)

    async def _ask(self, hook: Callable[..., Any], *arguments: Any) -> Any:
        with apcore_errors(()):
            return await _settled(hook(self._operation.name, *arguments, self._context))

    def _check_access(self) -> None:
        roles, identity = self._operation.options.roles, self._context.identity
        if roles and identity is None:
            raise Unauthenticated(f"{self._operation.name} needs a credential.")
        if roles and identity and not any(map(identity.has_role, roles)):
            raise Forbidden(f"The credential is good, but has no role that may call {self._operation.name}.")

    @contextmanager
    def _running(self) -> Iterator[None]:
        operation, token = self._operation, self._context.cancel_token
        token.check()
        try:
            with apcore_errors(operation.options.errors):
                yield
        except asyncio.CancelledError:
            token.cancel()  # For the operation's threads, which no cancellation reaches.
            raise
        except Refusal as refusal:
            if not (operation.inherited or refusal.code in (*operation.options.errors, _ANYONES)):
                raise RuntimeError(
                    f"{operation.name} raised {refusal.code}, which is not declared. Add it to its errors."
                ) from refusal
            raise

    async def _conclude(self, result: Any) -> Any:
        operation = self._operation
        if operation.output:
            try:
                operation.output.check(result)
            except SchemaViolation as violation:
                raise TypeError(f"The result of {operation.name} breaks its schema: {violation}") from None
        for after in self._after:
            replaced = await self._ask(after, self._inputs, result)
            result = result if replaced is None else replaced
        return result


def split_upload(operation: Operation, inputs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Upload]]:
    """The values, and the stream property."""
    values = dict(inputs)
    if not (name := operation.options.stream):
        return values, {}
    if not isinstance(upload := values.pop(name, None), Upload):
        raise SchemaViolation(f"The property {name} must be an upload.", details={"property": name})
    return values, {name: upload}


def no_answer(max_seconds: float) -> TimedOut:
    return TimedOut(
        f"The instance did not answer within the limit of {max_seconds:g} s, WAKELINE_MAX_STATEFUL_SECONDS."
    )


async def _settled(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result
