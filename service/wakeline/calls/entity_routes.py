"""Calls of the operations that an entity inherits."""

import re
from collections.abc import AsyncGenerator, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any, cast

from msgspec import Raw

from wakeline.auth import Identity
from wakeline.calls.batches import CallableRoute, CallResult, RouteCall
from wakeline.calls.runner import AdmittedCall, Runner
from wakeline.changelog import Changelog
from wakeline.database import Transaction
from wakeline.entities import (
    ACTIONS,
    NUMBER,
    Action,
    EntityCall,
    EntityPlan,
    EntityRules,
    InheritedOperation,
    history,
)
from wakeline.feeds import PARAMETERS
from wakeline.imports import Report, import_sheet
from wakeline.manifest import Route, choices
from wakeline.operations import Call, Context, Operation, OperationOptions, Upload, transaction_of
from wakeline.protocol import SetupError, decoded, exactly
from wakeline.query import Entity

_NO_OPTIONS = OperationOptions()
_STREAMED = ("stream", "totals", "history")


class InheritedRoute:
    """The roles, approval and middleware that apply to a route to an inherited operation."""

    def __init__(self, route: Route, runner: Runner) -> None:
        self.route = route
        self._runner = runner
        self._name = f"{route.component}.{route.endpoint}"
        options = runner.inherited_options.get(self._name)
        if options is None and route.endpoint == "totals":  # They tell of the same rows as the feed.
            options = runner.inherited_options.get(f"{route.component}.stream")
        self._options = options = options or _NO_OPTIONS
        self._has_checks = bool(runner.before or runner.after or options.roles or options.approval)
        if route.cache_seconds and route.endpoint in _STREAMED and (options.roles or options.approval):
            raise route.mistake("", f"a cache would answer without the checks of inherited.{route.endpoint}.")

    async def admit_stream(
        self, identity: Identity | None, scope: dict[str, str], parameters: Mapping[str, str]
    ) -> tuple[dict[str, str], Mapping[str, str]]:
        """Returns the scope's values and the parameters, as middleware left them. It sees no parts."""
        if not self._has_checks:
            return scope, parameters
        async with self._runner.rejections():
            call = await self._admit({**parameters, **scope}, identity, None)
            inputs = {name: str(value) for name, value in call.inputs.items()}
            await self._runner.conclude(call, {})
        scope = {name: inputs.pop(name, value) for name, value in scope.items()}
        # Middleware may give every operation a value of its own, which means nothing here.
        kept = {name: value for name, value in inputs.items() if name in parameters or name in PARAMETERS}
        return scope, kept | {name: value for name, value in parameters.items() if name in scope}

    async def _admit(
        self, inputs: Mapping[str, Any], identity: Identity | None, transaction: Transaction | None
    ) -> AdmittedCall:
        call = Call(self._name, inputs, identity, transaction=transaction)
        return await self._runner.admit(call, self._options)


class EntityRoute(InheritedRoute, CallableRoute):
    """A route to `get`, `create`, `replace`, `update`, `delete` or `history`."""

    exact_numbers = True

    def __init__(self, route: Route, runner: Runner, changelog: Changelog) -> None:
        assert route.entity
        _check_keys(route)
        super().__init__(route, runner)
        rules = EntityRules(
            entity=route.entity,
            entities=route.entities,
            action=cast(Action, route.endpoint),
            criteria=route.query.criteria,
            given=tuple(route.inputs),
            variables=tuple(route.scope),
            input=route.input or (),
            output=None if route.output is True else () if route.endpoint == "import" else route.output or (),
        )
        try:
            self.operation = InheritedOperation(rules, changelog, runner.limits)
        except SetupError as error:
            raise route.mistake("", str(error)) from error

    async def check(self) -> list[str]:
        try:
            return await self.operation.check(await self.plan())
        except SetupError as error:
            raise self.route.mistake("", str(error)) from error

    async def plan(self) -> EntityPlan:
        return await self.operation.plan()

    async def history(
        self, identity: Identity | None, given: Mapping[str, str], scope: dict[str, str]
    ) -> AsyncGenerator[bytes, None]:
        """The call is admitted at once. Nothing is read until its first lines are asked for."""
        scope, _ = await self.admit_stream(identity, scope, {})
        return history(self.operation, {**given, **scope})

    async def get(self, call: RouteCall) -> CallResult:
        """A read on its own needs no transaction."""
        async with self._runner.rejections():
            return await self.run(call, await self.plan(), None)

    async def run(self, call: RouteCall, plan: EntityPlan, transaction: Transaction | None) -> CallResult:
        action, inputs, admitted = plan.rules.action, {**call.body, **call.given}, None
        if self._has_checks:
            admitted = await self._admit(inputs, call.identity, transaction)
            inputs = admitted.inputs
        found = await ACTIONS[action](
            EntityCall(self.operation, plan, inputs, transaction, call.preconditions)
        )
        return await self._conclude(
            admitted, found.entity, None if action == "delete" else f'"{found.version}"'
        )

    def fit(self, name: str, value: Any, plan: EntityPlan) -> Any:
        column = plan.shape.columns.get(name)
        if not column or (column.element or column.kind) not in ("integer", "float"):
            return value
        if isinstance(value, list):
            return [self.fit(name, item, plan) for item in value]
        return Decimal(value) if isinstance(value, str) and re.fullmatch(NUMBER, value) else value

    async def _conclude(self, call: AdmittedCall | None, result: Raw, etag: str | None = None) -> CallResult:
        if call and self._runner.after:
            result = Raw(exactly(await self._runner.conclude(call, decoded(result))))
        if self.route.output is False:
            return CallResult(204, etag=etag)
        return CallResult(self.route.status, result, etag)


class ImportRoute(EntityRoute):
    def __init__(self, route: Route, runner: Runner, changelog: Changelog) -> None:
        super().__init__(route, runner, changelog)
        known = Report.__struct_fields__
        self._output = known if isinstance(route.output, bool) else route.output
        for name in self._output:
            if name not in known:
                raise route.mistake("io:output", f"an import does not answer {name}. {choices(name, known)}")

    async def import_sheet(
        self, identity: Identity | None, given: Mapping[str, str], upload: Upload, charset: str
    ) -> CallResult:
        plan = await self.plan()
        transaction = self._runner.transaction(identity, plan.shape.table.quoted)
        async with self._runner.rejections(), transaction:
            admitted = await self._admit(given, identity, transaction)
            call = EntityCall(self.operation, plan, admitted.inputs, transaction)
            report = await import_sheet(call, upload.stream, charset, self.route.currency)
            shown = {name: getattr(report, name) for name in self._output}
            return await self._conclude(admitted, Raw(exactly(shown)))


def routeless_operations(
    component: str, entity: Entity, runner: Runner, changelog: Changelog
) -> Iterator[Operation]:
    """For other operations to call. With no route there is no scope, and every property goes in and out."""
    for action in ACTIONS:
        name, id = f"{component}.{action}", () if action == "create" else ("id",)
        rules = EntityRules(entity=entity, action=action, given=id, variables=id)
        yield Operation(
            name=f"{component}.entity.{action}" if name in runner.registry else name,
            options=replace(runner.inherited_options.get(name, _NO_OPTIONS), transaction=action != "get"),
            inherited=True,
            run=partial(_run_routeless, InheritedOperation(rules, changelog, runner.limits)),
        )


async def _run_routeless(
    operation: InheritedOperation, inputs: dict[str, Any], _: object, context: Context
) -> Any:
    plan = await operation.plan()
    found = await ACTIONS[plan.rules.action](EntityCall(operation, plan, inputs, transaction_of(context)))
    return decoded(found.entity)


def _check_keys(route: Route) -> None:
    name = route.endpoint
    takes_input = name not in ("get", "delete", "history")
    if route.method == "GET" and name not in ("get", "history"):
        raise route.mistake("endpoint", f"{name} writes, which a GET must not. Move it to another method.")
    if takes_input and route.input is None:
        raise route.mistake("", f"{name} needs io:input. List the properties that callers may write.")
    if not takes_input:
        route.refuse("io:input", beside=name)
    route.refuse("map:stream.produces" if name == "import" else "map:stream", beside=name)
    route.refuse(
        "query.limit",
        "query.selectors",
        "query.sort",
        "query.search",
        "map:instance",
        "flow:compose",
        beside=name,
    )
    route.refuse("query.skip_unchanged", *(() if name == "history" else ("io:framing",)), beside=name)
