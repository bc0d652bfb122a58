"""The way of every call: `admit` it, do its work, and `conclude` it.

`execute`, `stream` and `open` take an operation through these steps by its name. A route to an entity's
inherited operation takes them itself, in `entity_routes.py`.
"""

import asyncio
import inspect
import logging
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, TypeAlias

from wakeline.auth import Identity
from wakeline.database import ANY_ENTITY, Engines, Transaction
from wakeline.operations import (
    BYTES,
    Call,
    Context,
    Operation,
    OperationOptions,
    Registry,
    Upload,
    Yields,
    apcore_errors,
    checked_chunk,
    merge_chunks,
    transaction_of,
)
from wakeline.protocol import (
    ExecutionCancelled,
    Forbidden,
    InvalidInput,
    Limits,
    NotFound,
    Refusal,
    SchemaViolation,
    SetupError,
    StreamingAction,
    TimedOut,
    Unauthenticated,
    plain,
)

logger = logging.getLogger("wakeline")

Approval: TypeAlias = Callable[[str, dict[str, Any], Context], Any]
OpenCall: TypeAlias = AbstractAsyncContextManager[AsyncIterator[Any]]

_MAX_CALL_DEPTH = 32
_UNDECLARED_CODE = "CONSTRAINT_VIOLATION"
"""Any operation may meet this code, in an entity's write that it calls."""


@dataclass(frozen=True)
class AdmittedCall:
    name: str
    inputs: dict[str, Any]
    """As middleware left them."""
    context: Context


class Runner:
    def __init__(
        self,
        registry: Registry,
        *,
        engines: Engines | None,
        services: Mapping[str, Any],
        middleware: Sequence[Any],
        approval: Approval | None,
        limits: Limits,
    ) -> None:
        self.registry = registry
        self.engines = engines
        self.services: Mapping[str, Any] = MappingProxyType(dict(services))
        self.limits = limits
        self.instance = secrets.token_hex(8)
        self.inherited: dict[str, Operation] = {}
        """The entities' operations as other operations call them, bound by no route."""
        self.inherited_options: dict[str, OperationOptions] = {}
        """The roles and approval that the manifest gives an inherited operation, by its full name."""
        self.elsewhere: Callable[[Operation, Call], OpenCall] | None = None
        """Opens a call in another process, while a relay runs."""
        self.before = [each.before for each in middleware if hasattr(each, "before")]
        self.after = [each.after for each in reversed(middleware) if hasattr(each, "after")]
        self._approval = approval
        has_hooks = bool(self.before or self.after or approval)
        self._always_lends = has_hooks and any(each.options.transaction for each in registry.values())
        """Whether a hook of any write may call an operation that takes part in its transaction."""
        self._check_setup(middleware)

    async def admit(self, call: Call, options: OperationOptions, *, streaming: bool = False) -> AdmittedCall:
        """Checks the caller's roles, asks for approval, and runs each middleware's `before`."""
        name, inputs, context = call.name, dict(call.inputs), Context(self, call, streaming)
        if options.roles:
            if call.identity is None:
                raise Unauthenticated(f"{name} needs a credential.")
            if not any(map(call.identity.has_role, options.roles)):
                raise Forbidden(f"The credential is good, but has no role that may call {name}.")
        if options.approval and not (self._approval and await _ask(self._approval, name, inputs, context)):
            raise Forbidden(f"This call to {name} needs approval, and did not get it.")
        for before in self.before:
            replaced = await _ask(before, name, inputs, context)
            inputs = inputs if replaced is None else replaced
        return AdmittedCall(name, inputs, context)

    async def conclude(self, call: AdmittedCall, result: Any) -> Any:
        """Runs each middleware's `after`."""
        for after in self.after:
            replaced = await _ask(after, call.name, call.inputs, result, call.context)
            result = result if replaced is None else replaced
        return result

    async def execute(self, call: Call) -> Any:
        operation = self._find(call)
        operation = operation.unstreamed or operation
        if operation.streaming:
            raise StreamingAction(f"{call.name} streams. Call it with stream() instead of execute().")
        async with self.open(call, operation) as results:
            return await anext(results)

    async def stream(self, call: Call) -> AsyncGenerator[Any, None]:
        operation = self._find(call)
        if not operation.streaming:
            logger.warning("%s does not stream, so its result is the only chunk.", call.name)
        async with self.open(call, operation) as chunks:
            async for chunk in chunks:
                yield chunk if operation.streaming else checked_chunk(chunk, 0, operation.yields)

    @asynccontextmanager
    async def open(self, call: Call, operation: Operation | None = None) -> AsyncIterator[AsyncIterator[Any]]:
        """Entering admits the call. The operation runs only once what it answers is read."""
        operation = operation or self._find(call)
        if operation.options.stateful and call.instance is None:
            raise InvalidInput(f"{call.name} is stateful. Name the instance that is to run it.")
        if call.instance is not None and not operation.options.stateful:
            raise InvalidInput(f"{call.name} is not stateful. Name no instance.")
        opening = self._open_here if call.instance in (None, self.instance) else self.elsewhere
        if opening is None:
            raise no_instance()
        # An operation that calls another gets the database's own error, and may handle it.
        async with (
            nullcontext() if call.chain or call.transaction else self.rejections(),
            opening(operation, call) as answers,
        ):
            yield answers

    def rejections(self) -> AbstractAsyncContextManager[None]:
        """Turns a database error that no operation or middleware handled into what the caller is told."""
        return self.engines.rejections() if self.engines else nullcontext()

    def transaction(self, identity: Identity | None, table: str | None) -> Transaction:
        """`table` is the first that it writes; `None` where a component's own operation takes part."""
        assert self.engines
        return Transaction(
            self.engines, identity.sub if identity else "", None if self._always_lends else table
        )

    def _find(self, call: Call) -> Operation:
        """An operation may call itself, within the depth. A call that comes back through another is a bug."""
        chain = (*call.chain, call.name)
        if len(chain) > _MAX_CALL_DEPTH:
            raise RecursionError(f"Calls are nested deeper than {_MAX_CALL_DEPTH}: {' > '.join(chain)}")
        if call.name in call.chain and call.name != call.chain[-1]:
            raise RecursionError(f"Operations call one another in a circle: {' > '.join(chain)}")
        if operation := self.registry.get(call.name) or self.inherited.get(call.name):
            return operation
        raise NotFound(f"There is no operation {call.name}.")

    @asynccontextmanager
    async def _open_here(self, operation: Operation, call: Call) -> AsyncIterator[AsyncIterator[Any]]:
        if operation.options.transaction and not call.transaction:
            answers = self._inside(self.transaction(call.identity, None), operation, call)
        elif call.transaction and call.chain and (operation.options.transaction or operation.inherited):
            answers = self._inside(call.transaction.savepoint(), operation, call)
        else:
            answers = await self._answers(operation, call)
        async with aclosing(answers):
            yield answers

    async def _inside(
        self, opening: AbstractAsyncContextManager[Transaction], operation: Operation, call: Call
    ) -> AsyncGenerator[Any, None]:
        """The result is given only once its transaction or savepoint has ended well."""
        async with opening as transaction:
            answers = await self._answers(operation, replace(call, transaction=transaction))
            (result,) = [each async for each in answers]
        yield result

    async def _answers(self, operation: Operation, call: Call) -> AsyncGenerator[Any, None]:
        admitted = await self.admit(call, operation.options, streaming=operation.streaming)
        values, uploads = split_upload(operation, admitted.inputs)
        arguments = operation.input.check(values) if operation.input else values
        run = self._chunks if operation.streaming else self._value
        return run(operation, admitted, (arguments, uploads, admitted.context))

    async def _value(
        self, operation: Operation, call: AdmittedCall, arguments: tuple[Any, ...]
    ) -> AsyncGenerator[Any, None]:
        options, transaction = operation.options, transaction_of(call.context)
        if transaction and not operation.inherited:
            transaction.entities.add(ANY_ENTITY)
            if options.transaction:
                await transaction.connection()
        # An upload sets its own pace.
        max_seconds = self.limits.max_stateful_seconds if options.stateful and not options.stream else None
        try:
            async with asyncio.timeout(max_seconds) as timeout:
                with _running(operation, call.context):
                    result = await operation.run(*arguments)
        except TimeoutError:
            if max_seconds and timeout.expired():
                raise no_answer(max_seconds) from None
            raise
        if not operation.inherited:
            result = bytes(result) if isinstance(result, BYTES) else plain(result)
        _check_result(operation, result)
        yield await self.conclude(call, result)

    async def _chunks(
        self, operation: Operation, call: AdmittedCall, arguments: tuple[Any, ...]
    ) -> AsyncGenerator[Any, None]:
        token = call.context.cancel_token
        merging = operation.yields is not Yields.BYTES and (operation.output or self.after)
        merged: Any = {}
        index = 0
        with _running(operation, call.context):
            source = await _awaited(operation.run(*arguments))
            try:
                async for chunk in source:
                    token.check()
                    chunk = checked_chunk(chunk, index, operation.yields)
                    if merging:
                        merged = merge_chunks(merged, plain(chunk))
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
            _check_result(operation, merged)
            await self.conclude(call, merged)
        except ExecutionCancelled:
            raise
        except Exception:
            logger.exception("%s failed after its last chunk. Its chunks stand.", operation.name)

    def _check_setup(self, middleware: Sequence[Any]) -> None:
        for each in middleware:
            if isinstance(each, type) or not (hasattr(each, "before") or hasattr(each, "after")):
                raise SetupError(
                    f"middleware: {each!r} must be an instance with a before or an after method."
                )
        if self._approval is not None and not callable(self._approval):
            raise SetupError("approval: name a function that takes name, inputs and context.")
        for name, operation in self.registry.items():
            if missing := operation.options.services - self.services.keys():
                raise SetupError(f"services: {name} needs {min(missing)}. Add it.")
            if operation.options.transaction and not self.engines:
                raise SetupError(
                    f"{name} has transaction=True. Give the Executor a database, as an AsyncEngine."
                )
            if operation.options.approval and not self._approval:
                raise SetupError(f"approval: {name} needs it. Name the function that gives it.")


def split_upload(operation: Operation, inputs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Upload]]:
    """Returns the plain values, and apart from them the property that holds the upload."""
    values = dict(inputs)
    if not (name := operation.options.stream):
        return values, {}
    if not isinstance(upload := values.pop(name, None), Upload):
        raise SchemaViolation(f"The property {name} must be an upload.", details={"property": name})
    return values, {name: upload}


def no_instance() -> NotFound:
    return NotFound("No process has this instance name. It may have ended. Start again to get a new one.")


def no_answer(max_seconds: float) -> TimedOut:
    return TimedOut(
        f"The instance did not answer within the limit of {max_seconds:g} s, WAKELINE_MAX_STATEFUL_SECONDS."
    )


@contextmanager
def _running(operation: Operation, context: Context) -> Iterator[None]:
    context.cancel_token.check()
    try:
        with apcore_errors(operation.options.errors):
            yield
    except asyncio.CancelledError:
        context.cancel_token.cancel()  # For the operation's threads, which no cancellation reaches.
        raise
    except Refusal as refusal:
        if not (operation.inherited or refusal.code in (*operation.options.errors, _UNDECLARED_CODE)):
            raise RuntimeError(
                f"{operation.name} raised {refusal.code}, which is not declared. Add it to its errors."
            ) from refusal
        raise


def _check_result(operation: Operation, result: Any) -> None:
    if operation.output:
        try:
            operation.output.check(result)
        except SchemaViolation as violation:
            raise TypeError(f"The result of {operation.name} breaks its schema: {violation}") from None


async def _ask(hook: Callable[..., Any], *arguments: Any) -> Any:
    with apcore_errors(()):
        return await _awaited(hook(*arguments))


async def _awaited(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result
