"""Calling operations from a script or a test, without HTTP."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any

from sqlalchemy.ext.asyncio import AsyncEngine

from wakeline.auth import Identity
from wakeline.calls.runner import Approval, Runner
from wakeline.database import Engines
from wakeline.operations import Call, CancelToken, Registry
from wakeline.protocol import Limits


class Executor:
    """Runs operations by name. Each is an async function, an async generator or a module.

    A middleware has `before(name, inputs, context)`, `after(name, inputs, result, context)` or both, and
    may return a replacement for the inputs or the result. `approval(name, inputs, context)` returns whether
    the call may go on. Each of them may be async.
    """

    def __init__(
        self,
        operations: Mapping[str, object],
        *,
        database: AsyncEngine | None = None,
        services: Mapping[str, Any] | None = None,
        middleware: Sequence[Any] = (),
        approval: Approval | None = None,
        limits: Limits | None = None,
    ) -> None:
        limits = limits or Limits()
        self._runner = Runner(
            operations if isinstance(operations, Registry) else Registry(operations),
            engines=Engines(database, limits.max_query_seconds) if database else None,
            services=services or {},
            middleware=middleware,
            approval=approval,
            limits=limits,
        )

    async def execute(
        self,
        name: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        identity: Identity | None = None,
        cancel_token: CancelToken | None = None,
        instance: str | None = None,
    ) -> Any:
        """The result, in JSON's own types or as bytes. An operation that streams raises `StreamingAction`."""
        return await self._runner.execute(Call(name, inputs or {}, identity, instance, cancel_token))

    def stream(
        self,
        name: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        identity: Identity | None = None,
        cancel_token: CancelToken | None = None,
        instance: str | None = None,
    ) -> AsyncGenerator[Any, None]:
        """Each chunk as it is produced, or a plain result as the only one. Close it to leave early."""
        return self._runner.stream(Call(name, inputs or {}, identity, instance, cancel_token))
