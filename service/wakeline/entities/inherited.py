"""An entity's operations in the form that the executor runs, so that they take the way of any other call."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

from msgspec import Raw

from wakeline.changelog import Changelog
from wakeline.entities.collection import Collection, EntityCall
from wakeline.entities.plan import Action, EntityRules
from wakeline.entities.writes import ACTIONS
from wakeline.operations import Context, Operation, OperationOptions, transaction_of
from wakeline.protocol import Limits
from wakeline.query import Entity

Run: TypeAlias = Callable[[dict[str, Any], Context], Awaitable[Raw]]
"""It takes the input as middleware left it."""


def inherited_operation(name: str, options: OperationOptions, run: Run) -> Operation:
    return Operation(
        name=name, options=options, inherited=True, run=lambda inputs, _, context: run(inputs, context)
    )


def routeless_operations(
    entity: Entity, changelog: Changelog, limits: Limits
) -> Iterator[tuple[Action, Run]]:
    """For other operations to call. With no route there is no scope, and every property goes in and out."""
    for action in ACTIONS:
        id = () if action == "create" else ("id",)
        rules = EntityRules(entity=entity, action=action, given=id, variables=id)
        yield action, partial(_run, action, Collection(rules, changelog, limits))


async def _run(action: Action, collection: Collection, inputs: dict[str, Any], context: Context) -> Raw:
    call = EntityCall(collection, await collection.plan(), inputs, transaction_of(context))
    return (await ACTIONS[action](call)).entity
