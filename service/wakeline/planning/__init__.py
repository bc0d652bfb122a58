"""What a migration or a new manifest will do to clients, found out by doing it to a copy of the schema."""

from wakeline.planning.planner import Plan, make_plan
from wakeline.planning.tables import TablePlan
from wakeline.planning.verdicts import RoutePlan

__all__ = ["Plan", "RoutePlan", "TablePlan", "make_plan"]
