"""The operations that an entity inherits beside its feed: get, writes and history."""

from wakeline.entities.history import history
from wakeline.entities.operation import EntityCall, InheritedOperation
from wakeline.entities.plan import Action, EntityPlan, EntityRules
from wakeline.entities.preconditions import Preconditions
from wakeline.entities.statements import (
    encoded,
    given,
    given_rows,
    judged,
    key_as_json,
    refused_value,
    respelled,
)
from wakeline.entities.values import BOUNDS, NUMBER, Field, Values, fit_number, fit_places
from wakeline.entities.writes import ACTIONS

__all__ = [
    "ACTIONS",
    "BOUNDS",
    "NUMBER",
    "Action",
    "EntityCall",
    "EntityPlan",
    "EntityRules",
    "Field",
    "InheritedOperation",
    "Preconditions",
    "Values",
    "encoded",
    "fit_number",
    "fit_places",
    "given",
    "given_rows",
    "history",
    "judged",
    "key_as_json",
    "refused_value",
    "respelled",
]
