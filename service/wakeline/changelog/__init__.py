"""Every committed change to the tracked tables, in one order. The database functions are in `sql`."""

from wakeline.changelog.changelog import Changelog
from wakeline.changelog.heads import Cut, Head, Seal, SigningKey, SnapshotCheck
from wakeline.changelog.problems import Problem
from wakeline.changelog.pruning import forget, prune
from wakeline.changelog.schema import changes, lookups, metadata, seals
from wakeline.changelog.shapes.comparisons import has_items, items_in
from wakeline.changelog.shapes.expressions import (
    Sql,
    cast_to,
    comparable,
    epoch_milliseconds,
    from_text,
    json_in,
    lookup_of,
    stored_text,
    text_in,
    value_in,
)
from wakeline.changelog.shapes.history import State, read_history
from wakeline.changelog.shapes.predicates import Predicate
from wakeline.changelog.shapes.projection import Projection, shown_in_row
from wakeline.changelog.shapes.shape import Entity, Relation, Shape
from wakeline.changelog.tracked import (
    Column,
    Kind,
    TrackedTable,
    find_tracked,
    index_by,
    leading_columns,
    tracked_tables,
)
from wakeline.changelog.unsealed import unsealed_ids, unsealed_versions

__all__ = [
    "Changelog",
    "Column",
    "Cut",
    "Entity",
    "Head",
    "Kind",
    "Predicate",
    "Problem",
    "Projection",
    "Relation",
    "Seal",
    "Shape",
    "SigningKey",
    "SnapshotCheck",
    "Sql",
    "State",
    "TrackedTable",
    "cast_to",
    "changes",
    "comparable",
    "epoch_milliseconds",
    "find_tracked",
    "forget",
    "from_text",
    "has_items",
    "index_by",
    "items_in",
    "json_in",
    "leading_columns",
    "lookup_of",
    "lookups",
    "metadata",
    "prune",
    "read_history",
    "seals",
    "shown_in_row",
    "stored_text",
    "text_in",
    "tracked_tables",
    "unsealed_ids",
    "unsealed_versions",
    "value_in",
]
