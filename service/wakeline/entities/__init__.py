"""The operations that an entity inherits beside its feed: get, writes and history."""

from wakeline.entities.collection import Collection
from wakeline.entities.entity_call import EntityCall
from wakeline.entities.fields import Field, Values
from wakeline.entities.history import State
from wakeline.entities.inherited import ACTIONS, inherited_operation, routeless_operations
from wakeline.entities.numeric_range import BOUNDS, fit_number
from wakeline.entities.plan import Action, EntityPlan, EntityRules
from wakeline.entities.preconditions import Preconditions
from wakeline.entities.reads import history
from wakeline.entities.statements import encoded, given, refused_value
from wakeline.entities.values import NUMBER

__all__ = [
    "ACTIONS",
    "BOUNDS",
    "NUMBER",
    "Action",
    "Collection",
    "EntityCall",
    "EntityPlan",
    "EntityRules",
    "Field",
    "Preconditions",
    "State",
    "Values",
    "encoded",
    "fit_number",
    "given",
    "history",
    "inherited_operation",
    "refused_value",
    "routeless_operations",
]
