"""Calls of a component's own operations through a route."""

from collections.abc import Mapping
from contextlib import aclosing
from typing import Any

import msgspec
from msgspec import UNSET, Raw

from wakeline.auth import Identity
from wakeline.calls.batches import CallableRoute, CallResult, RouteCall, check_input
from wakeline.calls.pump import Pump
from wakeline.calls.runner import Runner
from wakeline.database import Transaction
from wakeline.manifest import Query, Route, choices
from wakeline.operations import Call, Composition, Operation, Yields, no_content
from wakeline.protocol import Forbidden, InvalidInput, NotFound, Refusal, TooLarge, Unauthenticated

_GIVEN_TO_FETCH = ("authority", "path", "parameters")


class OperationRoute(CallableRoute):
    """Where the route does not fit its operation, that is raised here, and not at the first call."""

    exact_numbers = False

    def __init__(self, route: Route, runner: Runner) -> None:
        self.route = route
        self.operation = operation = runner.registry[f"{route.component}.{route.endpoint}"]
        self.answers_bytes = operation.yields is Yields.BYTES or bool(route.upload and route.upload.produces)
        self._runner = runner
        _check_query(route, operation)
        _check_upload(route, operation)
        _check_instance(route, operation)
        _check_input(route, operation)
        _check_output(route, operation, self.answers_bytes)
        self.composition = None
        if route.compose is not UNSET:
            self.composition = Composition(
                route.compose, lambda path, remedy: route.mistake(f"flow:compose{path}", remedy)
            )

    def given(self, parameters: Mapping[str, str], inputs: Mapping[str, str]) -> dict[str, Any]:
        """The properties in a GET's query, which stands in for its body, and in the path and the claims."""
        schema, listed = self.operation.input, self.route.input
        for name in parameters:
            if not _takes(self.operation, name) or (listed is not None and name not in listed):
                known = listed if listed is not None else schema.properties if schema else ()
                raise InvalidInput(
                    f"There is no parameter {name}. This route takes {', '.join(known) or 'none'}."
                )
        return {
            name: self.fit(name, text)
            for name, text in {**parameters, **inputs}.items()
            if _takes(self.operation, name)  # A variable may be there for an access rule alone.
        }

    def fit(self, name: str, value: Any, plan: None = None) -> Any:
        schema = self.operation.input
        return schema.from_text(name, value) if schema and isinstance(value, str) else value

    async def plan(self) -> None:
        return None

    async def run(
        self, call: RouteCall, plan: None = None, transaction: Transaction | None = None
    ) -> CallResult:
        result = await self._runner.execute(self._call(call, transaction))
        if self.route.output is False:
            return CallResult(204)
        if isinstance(result, bytes):
            raise TypeError(f"{self.operation.name} answered bytes. Annotate it with -> bytes.")
        shown = self._shown(result)
        return (
            CallResult(204)
            if shown is None
            else CallResult(self.route.status, Raw(msgspec.json.encode(shown)))
        )

    async def run_unread(self, call: RouteCall) -> None:
        """For a route without `io:output`. A stream is admitted, and not begun."""
        async with self._runner.open(self._call(call)) as answers:
            if not self.operation.streaming:
                await anext(answers)

    async def run_for_bytes(self, call: RouteCall) -> bytes:
        return _only_bytes(await self._runner.execute(self._call(call)))

    def open(self, call: RouteCall) -> Pump:
        """The stream's chunks: as they are where the route answers bytes, and otherwise as JSON."""
        return Pump(self._runner.open(self._call(call)), _only_bytes if self.answers_bytes else self._json)

    async def compose(self, call: RouteCall) -> Any:
        assert self.composition
        limits = self._runner.limits
        parts: list[bytes] = []
        size = 0
        async with aclosing(self.open(call)) as pump:
            while items := await pump.take():
                parts += items
                size += sum(map(len, items))
                if len(parts) > limits.max_compose_parts:
                    raise _too_much(f"{limits.max_compose_parts} parts, WAKELINE_MAX_COMPOSE_PARTS")
                if size > limits.max_compose_bytes:
                    raise _too_much(f"{limits.max_compose_bytes} bytes, WAKELINE_MAX_COMPOSE_BYTES")
        return self.composition.of(list(map(msgspec.json.decode, parts)))

    def _call(self, call: RouteCall, transaction: Transaction | None = None) -> Call:
        check_input(self.route, call.body)
        instance = call.variables[self.route.instance] if self.route.instance else None
        inputs = {**call.body, **call.given}
        return Call(self.operation.name, inputs, call.identity, instance, transaction=transaction)

    def _json(self, chunk: Any) -> bytes:
        return msgspec.json.encode(self._shown(chunk))

    def _shown(self, value: Any) -> Any:
        """Where `io:output` lists properties, a value that is no object or list is not shown."""
        if isinstance(listed := self.route.output, bool):
            return value
        if isinstance(value, list | tuple):
            return [self._shown(item) for item in value]
        return {name: value[name] for name in listed if name in value} if isinstance(value, dict) else None


class FetchRoute:
    """A route whose operation says where its content is."""

    def __init__(self, route: Route, runner: Runner) -> None:
        name = route.endpoint
        if (operation := runner.registry.get(name)) is None:
            raise route.mistake(
                "flow:fetch", f"there is no operation {name}. {choices(name, runner.registry)}"
            )
        _check_query(route, operation)
        if operation.streaming or operation.options.stream or operation.options.stateful:
            raise route.mistake("flow:fetch", f"{name} must return a URL, without a stream or a state.")
        for needed in operation.input.required if operation.input else ():
            if needed not in _GIVEN_TO_FETCH:
                known = ", ".join(_GIVEN_TO_FETCH)
                raise route.mistake("flow:fetch", f"{name} needs {needed}. It may take {known}.")
        route.refuse("io:input", beside="a fetch")
        if not isinstance(route.output, bool):
            raise route.mistake("io:output", "fetched content has no properties to list. Write true.")
        self.operation = operation
        self._runner = runner

    async def locate(self, identity: Identity | None, given: Mapping[str, Any]) -> Any:
        inputs = {name: value for name, value in given.items() if _takes(self.operation, name)}
        try:
            located = await self._runner.execute(Call(self.operation.name, inputs, identity))
        except Refusal as refusal:
            raise NotFound(refusal.message, details={"code": refusal.code, **refusal.details}) from None
        except (Forbidden, InvalidInput, Unauthenticated):
            raise no_content() from None
        if located is None:
            raise no_content()
        return located


def _takes(operation: Operation, name: str) -> bool:
    return operation.input is None or name in operation.input.properties


def _only_bytes(answered: Any) -> bytes:
    if not isinstance(answered, bytes):
        raise Refusal("NOT_BYTES", "This route answers bytes, and its operation answered a value.")
    return answered


def _too_much(limit: str) -> TooLarge:
    return TooLarge(f"The stream is too long to compose: the limit is {limit}. Ask for less.")


def _check_query(route: Route, operation: Operation) -> None:
    if route.query != Query():
        raise route.mistake("query", f"it applies to an entity, and not to {operation.name}. Remove it.")


def _check_upload(route: Route, operation: Operation) -> None:
    name, declared = operation.name, operation.options.stream
    if route.upload is None:
        if declared:
            raise route.mistake("", f"{name} takes a stream. Add map:stream: {declared}.")
    elif declared is None:
        remedy = f'Declare it with @operation(stream="{route.upload.property}"), or remove this key.'
        raise route.mistake("map:stream", f"{name} takes no stream. {remedy}")
    elif declared != route.upload.property:
        raise route.mistake("map:stream", f"{name} takes its stream as {declared}. Name that property.")


def _check_instance(route: Route, operation: Operation) -> None:
    if operation.options.stateful and route.instance is None:
        remedy = "Add map:instance, with the path variable that names the process."
        raise route.mistake("", f"{operation.name} is stateful. {remedy}")
    if route.instance is not None and not operation.options.stateful:
        remedy = "Declare it with @operation(stateful=True), or remove this key."
        raise route.mistake("map:instance", f"{operation.name} is not stateful. {remedy}")


def _check_input(route: Route, operation: Operation) -> None:
    if operation.input is None:
        return
    known = operation.input.properties
    renamed = [
        name for name, variable in route.inputs.items() if name != variable and name not in route.claims
    ]
    for key, names in (
        ("io:input", route.input or ()),
        ("map:segments", renamed),
        ("map:claims", list(route.claims)),
    ):
        for name in names:
            if name not in known and name != operation.options.stream:
                raise route.mistake(key, f"{operation.name} has no property {name}. {choices(name, known)}")
    if route.upload is None and route.input is None:
        return
    given = {*route.inputs, *(() if route.upload else route.input or ())}
    for name in operation.input.required:
        if name not in given:
            remedy = "Put it in the path." if route.upload else "Add it to io:input, or put it in the path."
            raise route.mistake("", f"{operation.name} needs {name}, which no request can give. {remedy}")


def _check_output(route: Route, operation: Operation, of_bytes: bool) -> None:
    name = operation.name
    if route.compose is not UNSET and (of_bytes or not operation.streaming):
        raise route.mistake("flow:compose", f"{name} yields no parts to compose. Remove this key.")
    if of_bytes and not isinstance(route.output, bool):
        raise route.mistake("io:output", "bytes have no properties to list. Write true.")
    if operation.yields is Yields.VALUES and not isinstance(route.output, bool):
        raise route.mistake("io:output", f"{name} yields values that have no properties to list. Write true.")
