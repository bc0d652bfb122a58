"""Work in bounded steps, and images that outlive migrations. It rewrites no change."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from wakeline.changelog.functions import lock_changelog

revision = "0004"
down_revision = "0003"

TIME = sa.DateTime(timezone=True)
BYTEWISE = sa.Text(collation="C")


def required(name: str, type_: Any, default: str | None = None) -> sa.Column[Any]:
    return sa.Column(name, type_, nullable=False, server_default=sa.text(default) if default else None)


def new_columns() -> list[sa.Column[Any]]:
    return [
        required("copied", sa.Boolean, "false"),
        required("oversized", sa.Boolean, "false"),
        required("former_slots", JSONB, "'{}'"),
        required("previous_slots", JSONB, "'{}'"),
        sa.Column("column_count", sa.SmallInteger),
        sa.Column("type_parts", ARRAY(sa.Text)),
        required("doubtful_xid", sa.BigInteger, "0"),
        required("doubtful_key_xid", sa.BigInteger, "0"),
        sa.Column("comparison", sa.Uuid),
        required("rewritten", ARRAY(sa.Text), "'{}'"),
        required("suspects", ARRAY(sa.Text), "'{}'"),
        required("retired", ARRAY(sa.Text), "'{}'"),
    ]


def upgrade() -> None:
    lock_changelog()
    for column in new_columns():
        op.add_column("tables", column, schema="wakeline")
    op.drop_column("tables", "stragglers", schema="wakeline")
    op.add_column("inbox", sa.Column("short_id", BYTEWISE), schema="wakeline")
    op.drop_index("inbox_transaction", schema="wakeline")
    op.create_index("inbox_transaction", "inbox", ["table_id", "xid", "short_id", "seq"], schema="wakeline")
    op.create_table(
        "progress",
        sa.Column("table_id", sa.Integer, primary_key=True, autoincrement=False),
        required("staged", sa.Boolean, "false"),
        required("superseded", sa.BigInteger, "0"),
        sa.Column("listed_xid", sa.BigInteger),
        sa.Column("listed_seq", sa.BigInteger),
        sa.Column("listed_boot", sa.Text),
        sa.Column("comparison", sa.Uuid),
        sa.Column("cursor", JSONB),
        sa.Column("erased_slots", ARRAY(sa.Text)),
        sa.Column("erased_position", sa.BigInteger),
        schema="wakeline",
    )
    op.create_table(
        "backlog",
        required("turn", sa.BigInteger),
        required("xid", sa.BigInteger),
        required("at", TIME),
        required("writes", sa.BigInteger),
        required("identified_seq", sa.BigInteger, "0"),
        required("table_id", sa.Integer),
        required("next_id", BYTEWISE, "''"),
        sa.PrimaryKeyConstraint("table_id", "turn", "xid"),
        schema="wakeline",
    )
    op.create_table(
        "problems",
        required("table_id", sa.Integer),
        required("subject", sa.Text),
        required("problem", sa.Text),
        required("expires_at", TIME),
        sa.PrimaryKeyConstraint("table_id", "subject"),
        schema="wakeline",
    )
    op.execute("insert into wakeline.progress (table_id) select id from wakeline.tables")
    # With no layout, each table is looked at once more, and its unsealed writes are checked against it.
    op.execute("""
        update wakeline.tables set layout = null, copied = revision is not null, columns = (
            select coalesce(jsonb_agg(c || jsonb_build_object('slot', c -> 'name') order by place), '[]')
            from jsonb_array_elements(columns) with ordinality listed(c, place)
        )
    """)


def downgrade() -> None:
    lock_changelog()
    for table in ("problems", "backlog", "progress"):
        op.execute(f"drop table wakeline.{table} cascade")  # Functions take their rows.
