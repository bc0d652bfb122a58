"""Calls in one transaction, at most once for each idempotency key (G14). A single write is a batch of one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, ClassVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from wakeline.auth import Identity
from wakeline.calls.references import EarlierOutputs, Reference
from wakeline.calls.runner import Runner
from wakeline.calls.stored_replies import IdempotencyKey, stored_keys
from wakeline.database import Transaction
from wakeline.entities import EntityPlan, Preconditions
from wakeline.manifest import Route
from wakeline.protocol import Rejection, RowReplaced, SchemaViolation, WriteLost

_canonical = msgspec.json.Encoder(order="sorted", decimal_format="number")


class CallResult(Struct, frozen=True, omit_defaults=True):
    """It is stored, so fields are only ever added."""

    status: int
    body: Raw = Raw()
    etag: str | None = None


class RouteCall(Struct, frozen=True, kw_only=True):
    """A request whose route has admitted its caller."""

    target: "CallableRoute"
    identity: Identity | None
    variables: Mapping[str, str]
    """Those of the path."""
    given: Mapping[str, Any]
    """The properties that the URL and the claims give. They override the body."""
    body: Mapping[str, Any]
    preconditions: Preconditions = Preconditions()
    use: Mapping[str, Reference] = {}
    """Properties of the body that an earlier call's output fills."""
    substitute: Mapping[str, Reference] = {}
    """Texts that stand for an earlier call's output, anywhere in the body or in what is expected."""


class CallableRoute(ABC):
    """A route whose calls can be part of a batch."""

    exact_numbers: ClassVar[bool]
    """Whether it takes a fraction as a `Decimal`."""
    route: Route

    @abstractmethod
    async def plan(self) -> EntityPlan | None:
        """An entity's. It takes a connection, so it is made before a transaction holds one."""

    @abstractmethod
    async def run(self, call: RouteCall, plan: Any, transaction: Transaction | None) -> CallResult: ...

    @abstractmethod
    def fit(self, name: str, value: Any, plan: Any) -> Any:
        """An earlier call's output as the property `name` takes it: an id is a string, even of a number."""


class Batch(Struct, frozen=True):
    calls: Sequence[RouteCall]
    identity: Identity | None
    key: IdempotencyKey | None
    after: Sequence[str] = ()
    """The keys of the caller's earlier writes that this builds on."""
    replaced: Sequence[str] = ()
    """The ids that it mentions, and that no longer name the rows which its sender saw."""
    is_single_write: bool = False
    """A refusal then names no call."""


async def run_batch(runner: Runner, batch: Batch) -> list[CallResult]:
    calls, key = batch.calls, batch.key
    plans = {target: await target.plan() for target in dict.fromkeys(call.target for call in calls)}
    tables = [plan.shape.table.quoted if plan else None for plan in plans.values()]
    transaction = runner.transaction(batch.identity, None if None in tables else tables[0])
    transaction.last_call = len(calls) - 1
    results: list[CallResult] = []
    has_begun = False
    try:
        async with runner.rejections(), transaction:
            # The key comes first: a write that was applied must not be refused by a later manifest.
            lifetime = timedelta(days=runner.limits.idempotency_days)
            if key and (stored := await key.claim(await transaction.connection(), _asked(calls), lifetime)):
                if stored.results is None:
                    return [CallResult(204)] * len(calls)
                return msgspec.json.decode(stored.results, type=list[CallResult])
            if batch.after:
                await _require_earlier_writes(batch, transaction)
            if batch.replaced:
                raise RowReplaced(
                    f"This write mentions the id {batch.replaced[0]}, whose row is no longer the one that "
                    "was on show, as after a restore of the database. Check the write against today's rows.",
                    details={"ids": batch.replaced},
                )
            has_begun = True
            for transaction.call, call in enumerate(calls):
                check_input(call.target.route, call.body)
                plan = plans[call.target]
                if call.use or call.substitute:
                    bodies = [each.body for each in results]
                    outputs = EarlierOutputs(bodies, call.target.exact_numbers, runner.limits.max_body_bytes)
                    call = _with_outputs(call, plan, outputs, _ids_in_json(call, calls, plans))
                results.append(await call.target.run(call, plan, transaction))
            if key:
                await key.store(
                    await transaction.connection(), msgspec.json.encode(results), transaction.entities
                )
    except Rejection as rejection:
        if has_begun and not batch.is_single_write:
            rejection.details["call"] = transaction.call
        raise
    return results


def check_input(route: Route, body: Mapping[str, Any]) -> None:
    """A body may hold only what `io:input` lists."""
    if (allowed := route.input) is not None:
        for name in body:
            if name not in allowed:
                raise SchemaViolation(
                    f"This route does not take the property {name}. It takes {', '.join(allowed) or 'none'}.",
                    details={"property": name},
                )


def _asked(calls: Sequence[RouteCall]) -> bytes:
    """What a repeat must ask again. Its digest is stored, so this form stays as it is."""
    return _canonical.encode(
        [
            (
                call.target.route.method,
                call.target.route.path,
                call.variables,  # Not the claims, which a renewed credential may change.
                call.body,
                call.preconditions,
                call.use,
                *([call.substitute] if call.substitute else []),
            )
            for call in calls
        ]
    )


async def _require_earlier_writes(batch: Batch, transaction: Transaction) -> None:
    """After a restore, an id that a lost write made may belong to another row."""
    caller = batch.identity.sub if batch.identity else None
    stored = set(await stored_keys(await transaction.connection(), caller, batch.after))
    if lost := [key for key in dict.fromkeys(batch.after) if key not in stored]:
        raise WriteLost(
            "This batch builds on writes that the database does not hold. Send those again first.",
            details={"keys": lost},
        )


def _ids_in_json(
    call: RouteCall, calls: Sequence[RouteCall], plans: Mapping[CallableRoute, EntityPlan | None]
) -> dict[str, set[str]]:
    """An id is a string in any output. A JSON column has no type to turn it back into an integer key."""

    def is_numbered(source: int) -> bool:
        plan = plans[calls[source].target]
        return bool(plan and [each.kind for each in plan.shape.key] in (["integer"], ["bigint"]))

    marks = {mark for mark, (source, name) in call.substitute.items() if name == "id" and is_numbered(source)}
    columns = plan.shape.columns if (plan := plans[call.target]) else {}
    return {name: marks for name, each in columns.items() if (each.element or each.kind) == "json"}


def _with_outputs(
    call: RouteCall, plan: Any, outputs: EarlierOutputs, numbers: Mapping[str, set[str]]
) -> RouteCall:
    def fitted(properties: Mapping[str, Any], filled: Mapping[str, Any]) -> dict[str, Any]:
        return {**properties, **{name: call.target.fit(name, value, plan) for name, value in filled.items()}}

    body, expected = call.body, call.preconditions.expected
    used = {name: outputs.value(reference) for name, reference in call.use.items()}
    return replace(
        call,
        body=fitted(body, outputs.substituted(body, call.substitute, numbers) | used),
        preconditions=replace(
            call.preconditions,
            expected=fitted(expected, outputs.substituted(expected, call.substitute, numbers)),
        ),
    )
