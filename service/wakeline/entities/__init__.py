"""The operations that an entity inherits beside its feed: get, writes, history and import."""

from wakeline.entities.binding import Action, Binding, Declaration
from wakeline.entities.collection import Call, Collection
from wakeline.entities.fitting import BOUNDS
from wakeline.entities.sheets import Report
from wakeline.entities.statements import Found
from wakeline.entities.values import NUMBER

__all__ = ["BOUNDS", "NUMBER", "Action", "Binding", "Call", "Collection", "Declaration", "Found", "Report"]
