"""Every committed change to the tracked tables, in one order. The database functions are in `sql`."""

from wakeline.changelog.changelog import Changelog, no_columns
from wakeline.changelog.heads import (
    Cut,
    Head,
    Seal,
    SigningKey,
    SnapshotCheck,
    check_since,
    unsealed_ids,
    unsealed_versions,
)
from wakeline.changelog.pruning import discard_orphans, erase_retired, forget, prune
from wakeline.changelog.restores import history_of, replaced_ids
from wakeline.changelog.schema import changes, keys, lookups, metadata, seals
from wakeline.changelog.sealer import Sealer
from wakeline.changelog.steps import Pace, Progress, reporting
from wakeline.changelog.tracked import (
    Column,
    Kind,
    TrackedTable,
    find_tracked,
    index_advice,
    index_by,
    leading_columns,
    tracked_tables,
)

__all__ = [
    "Changelog",
    "Column",
    "Cut",
    "Head",
    "Kind",
    "Pace",
    "Progress",
    "Seal",
    "Sealer",
    "SigningKey",
    "SnapshotCheck",
    "TrackedTable",
    "changes",
    "check_since",
    "discard_orphans",
    "erase_retired",
    "find_tracked",
    "forget",
    "history_of",
    "index_advice",
    "index_by",
    "keys",
    "leading_columns",
    "lookups",
    "metadata",
    "no_columns",
    "prune",
    "replaced_ids",
    "reporting",
    "seals",
    "tracked_tables",
    "unsealed_ids",
    "unsealed_versions",
]
