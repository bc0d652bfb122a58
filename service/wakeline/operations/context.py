"""What an operation is given beside its input."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sqlalchemy.ext.asyncio import AsyncEngine

from wakeline.auth import Identity
from wakeline.protocol import ExecutionCancelled

if TYPE_CHECKING:
    from wakeline.operations.executor import Executor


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
            raise ExecutionCancelled("The call was cancelled before it ended.")


@dataclass(frozen=True)
class Caller:
    identity: Identity | None = None
    cancel_token: CancelToken | None = None
    chain: tuple[str, ...] = ()


class Context:
    """The executor makes one for each call."""

    def __init__(self, executor: "Executor", name: str, caller: Caller, *, streaming: bool) -> None:
        self._executor = executor
        self.identity: Identity | None = caller.identity
        self.instance: str = executor.instance
        """The name by which a stateful call reaches this process."""
        self.services: Mapping[str, Any] = executor.services
        self.cancel_token = CancelToken(caller.cancel_token)
        self.call_chain: tuple[str, ...] = (*caller.chain, name)
        """The operations that led to this one, and then this one."""
        self.streaming = streaming
        self.data: dict[str, Any] = {}
        """For middleware and the operation to share."""

    @cached_property
    def database(self) -> AsyncEngine:
        """Its queries have the service's time limit, and its writes enter history under the caller's name."""
        return self._executor.engine_for(self.identity)

    async def execute(
        self, name: str, inputs: Mapping[str, Any] | None = None, *, instance: str | None = None
    ) -> Any:
        """Calls another operation, by its full name, as the same caller."""
        return await self._executor.value_of(name, inputs or {}, self._as_caller(), instance)

    def stream(
        self, name: str, inputs: Mapping[str, Any] | None = None, *, instance: str | None = None
    ) -> AsyncGenerator[Any, None]:
        return self._executor.chunks_of(name, inputs or {}, self._as_caller(), instance)

    def _as_caller(self) -> Caller:
        return Caller(self.identity, self.cancel_token, self.call_chain)
