"""Calling operations, with or without HTTP."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from sqlalchemy.ext.asyncio import AsyncEngine

from wakeline.auth import Identity
from wakeline.database import Engines
from wakeline.operations.context import Call, CancelToken
from wakeline.operations.dispatcher import Dispatcher
from wakeline.operations.pipeline import Gate
from wakeline.operations.registry import Registry
from wakeline.protocol import Limits, SetupError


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
        approval: Gate | None = None,
        limits: Limits | None = None,
    ) -> None:
        limits = limits or Limits()
        self._dispatcher = Dispatcher(
            registry=operations if isinstance(operations, Registry) else Registry(operations),
            engines=Engines(database, limits.max_query_seconds) if database else None,
            services=MappingProxyType(dict(services or {})),
            middleware=tuple(middleware),
            approval=approval,
            max_stateful_seconds=limits.max_stateful_seconds,
        )
        _check_setup(self._dispatcher)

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
        return await self._dispatcher.execute(Call(name, inputs or {}, identity, instance, cancel_token))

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
        return self._dispatcher.stream(Call(name, inputs or {}, identity, instance, cancel_token))


def dispatcher_of(executor: Executor) -> Dispatcher:
    """The server needs a call's phases apart, which is no part of the public interface."""
    return executor._dispatcher


def _check_setup(setup: Dispatcher) -> None:
    for each in setup.middleware:
        if isinstance(each, type) or not (hasattr(each, "before") or hasattr(each, "after")):
            raise SetupError(f"middleware: {each!r} must be an instance with a before or an after method.")
    if setup.approval is not None and not callable(setup.approval):
        raise SetupError("approval: name a function that takes name, inputs and context.")
    for name, operation in setup.registry.items():
        if missing := operation.options.services - setup.services.keys():
            raise SetupError(f"services: {name} needs {min(missing)}. Add it.")
        if operation.options.transaction and not setup.engines:
            raise SetupError(f"{name} has transaction=True. Give the Executor a database, as an AsyncEngine.")
        if operation.options.approval and not setup.approval:
            raise SetupError(f"approval: {name} needs it. Name the function that gives it.")
