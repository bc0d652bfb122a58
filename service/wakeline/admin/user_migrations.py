"""For the user's own Alembic history."""

from collections.abc import Mapping, Sequence
from typing import Any

from alembic import op
from sqlalchemy import text

from wakeline.admin.tracking import track_sql, untrack_sql
from wakeline.database import NOT_MIGRATED
from wakeline.protocol import SetupError


def track_table(
    table: str,
    *,
    retention: str | None = None,
    exclude: Sequence[str] = (),
    include: Sequence[str] = (),
    bypass_rls: bool = False,
) -> None:
    """Does in a migration what `wakeline track` does. A server copies the existing rows afterwards."""
    _execute(track_sql(table, retention=retention, exclude=exclude, include=include, bypass_rls=bypass_rls))


def untrack_table(table: str) -> None:
    """Does in a migration what `wakeline untrack` does."""
    _execute(untrack_sql(table))


def skip_wakeline_schema(name: str | None, type_: str, parent_names: Mapping[Any, str | None]) -> bool:
    """An `include_name` for autogenerate, which is needed only beside `include_schemas=True`."""
    return (type_, name) != ("schema", "wakeline")


def _execute(statement: str) -> None:
    if not op.get_context().as_sql and not op.get_bind().scalar(
        text("select to_regclass('wakeline.tables')")
    ):
        raise SetupError(NOT_MIGRATED)
    op.execute(text(statement.replace(":", "\\:")))
