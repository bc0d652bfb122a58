"""Connections, transactions and statements."""

from wakeline.database.connecting import Connection
from wakeline.database.errors import AWAY, NOT_MIGRATED, driver_error, is_raised, setup_error, translate
from wakeline.database.pool import Database
from wakeline.database.sequences import move_sequence_past
from wakeline.database.settings import under_databases_settings, with_databases_money
from wakeline.database.statements import (
    Statement,
    Statements,
    by_column,
    constant,
    identifier,
    packed,
    unpacked,
    with_values,
    write_json_lines,
)
from wakeline.database.transactions import ANY_ENTITY, Engines, ScopeCheck, Transaction
from wakeline.database.urls import driver_urls
from wakeline.database.violations import (
    Violation,
    is_about_other_rows,
    is_violation,
    row_violation,
    value_violation,
)

__all__ = [
    "ANY_ENTITY",
    "AWAY",
    "NOT_MIGRATED",
    "Connection",
    "Database",
    "Engines",
    "ScopeCheck",
    "Statement",
    "Statements",
    "Transaction",
    "Violation",
    "by_column",
    "constant",
    "driver_error",
    "driver_urls",
    "identifier",
    "is_about_other_rows",
    "is_raised",
    "is_violation",
    "move_sequence_past",
    "packed",
    "row_violation",
    "setup_error",
    "translate",
    "under_databases_settings",
    "unpacked",
    "value_violation",
    "with_databases_money",
    "with_values",
    "write_json_lines",
]
