"""What an admin does to a database: install the schema, track tables, inspect, verify and rebuild them."""

from wakeline.admin.audit import rebuild, repair, verify
from wakeline.admin.keys import retire_keys, rotate_keys
from wakeline.admin.migrating import check_ready, migrate, migration_sql, schema_version
from wakeline.admin.retention import parse_duration
from wakeline.admin.status import RouteStatus, TableStatus, large_columns, read_status
from wakeline.admin.tracking import (
    current_tables,
    skip_wakeline_schema,
    track,
    track_sql,
    track_table,
    untrack,
    untrack_sql,
    untrack_table,
)

__all__ = [
    "RouteStatus",
    "TableStatus",
    "check_ready",
    "current_tables",
    "large_columns",
    "migrate",
    "migration_sql",
    "parse_duration",
    "read_status",
    "rebuild",
    "repair",
    "retire_keys",
    "rotate_keys",
    "schema_version",
    "skip_wakeline_schema",
    "track",
    "track_sql",
    "track_table",
    "untrack",
    "untrack_sql",
    "untrack_table",
    "verify",
]
