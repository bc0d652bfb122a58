"""What an operation is given beside its input."""

import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from wakeline.auth import Identity
from wakeline.database import Engines, Transaction
from wakeline.protocol import ExecutionCancelled, SetupError


@dataclass(frozen=True)
class Upload:
    """A body that is read while it arrives. One that is cut or too large raises from `stream`."""

    stream: AsyncIterator[bytes]
    type: str
    accept: str | None = None
    """The media type to answer in, where the route produces bytes."""


class CancelToken:
    """Asks a call to stop, and with it the calls that it made. Threads may read it."""

    def __init__(self, parent: "CancelToken | None" = None) -> None:
        self._parent = parent
        self._cancelled = False

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled or (self._parent is not None and self._parent.is_cancelled)

    def cancel(self) -> None:
        self._cancelled = True

    def check(self) -> None:
        if self.is_cancelled:
            raise ExecutionCancelled


@dataclass(frozen=True)
class Call:
    name: str
    inputs: Mapping[str, Any]
    identity: Identity | None
    instance: str | None = None
    cancel_token: CancelToken | None = None
    chain: tuple[str, ...] = ()
    """The operations that led to it."""
    trace_id: str | None = None
    transaction: Transaction | None = None
    """The one that it takes part in."""


class CallRunner(Protocol):
    """What a context needs of `calls.Runner`, which makes contexts and so cannot be imported here."""

    instance: str
    services: Mapping[str, Any]
    engines: Engines | None

    async def execute(self, call: Call) -> Any: ...

    def stream(self, call: Call) -> AsyncGenerator[Any, None]: ...


class Context:
    """Each call has one of its own."""

    def __init__(self, runner: CallRunner, call: Call, streaming: bool) -> None:
        self._runner = runner
        self._transaction = call.transaction
        self.identity: Identity | None = call.identity
        self.instance: str = runner.instance
        """The name by which a stateful call reaches this process."""
        self.services: Mapping[str, Any] = runner.services
        self.cancel_token = CancelToken(call.cancel_token)
        self.call_chain: tuple[str, ...] = (*call.chain, call.name)
        """The operations that led to this one, and then this one."""
        self.caller_id: str | None = call.chain[-1] if call.chain else None
        """The operation that called this one."""
        self.trace_id: str = call.trace_id or secrets.token_hex(16)
        """Shared by a call and those that it makes."""
        self.streaming = streaming
        self.data: dict[str, Any] = {}
        """For middleware and the operation to share."""

    @cached_property
    def database(self) -> AsyncEngine:
        """Its queries have the service's time limit, and its writes enter history under the caller's name."""
        if (engines := self._runner.engines) is None:
            raise SetupError("An operation uses the database. Give the Executor one, as an AsyncEngine.")
        return engines.acting_as(self.identity.sub if self.identity else "")

    @property
    def connection(self) -> AsyncConnection:
        """In the call's transaction, which Wakeline commits or rolls back."""
        if not (transaction := transaction_of(self)) or not transaction.lent:
            raise RuntimeError(
                "context.connection needs @operation(transaction=True), and ends with the call."
            )
        return transaction.lent

    async def execute(
        self, name: str, inputs: Mapping[str, Any] | None = None, *, instance: str | None = None
    ) -> Any:
        """Calls another operation, by its full name, as the same caller."""
        return await self._runner.execute(self._call(name, inputs, instance))

    def stream(
        self, name: str, inputs: Mapping[str, Any] | None = None, *, instance: str | None = None
    ) -> AsyncGenerator[Any, None]:
        return self._runner.stream(self._call(name, inputs, instance))

    def _call(self, name: str, inputs: Mapping[str, Any] | None, instance: str | None) -> Call:
        inherited = self.cancel_token, self.call_chain, self.trace_id, transaction_of(self)
        return Call(name, inputs or {}, self.identity, instance, *inherited)


def transaction_of(context: Context) -> Transaction | None:
    """A task that outlives its call is on its own."""
    transaction = context._transaction
    return None if transaction is None or transaction.ended else transaction
