"""The changelog: its tables and the first signing key."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY, BYTEA, INTERVAL, JSONB, OID

from wakeline.changelog import functions

revision = "0001"
down_revision = None

TIME = sa.DateTime(timezone=True)
BYTEWISE = sa.Text(collation="C")


def required(name: str, type_: Any, default: str | None = None) -> sa.Column[Any]:
    return sa.Column(name, type_, nullable=False, server_default=sa.text(default) if default else None)


def upgrade() -> None:
    op.create_table(
        "tables",
        sa.Column("id", sa.Integer, sa.Identity(always=True), primary_key=True),
        required("schema_name", sa.Text),
        required("table_name", sa.Text),
        required("tracked_at", TIME, "clock_timestamp()"),
        sa.Column("retention", INTERVAL, server_default=sa.text("'30 days'")),
        required("excluded", ARRAY(sa.Text), "'{}'"),
        required("excluded_numbers", ARRAY(sa.SmallInteger), "'{}'"),
        required("bypass_rls", sa.Boolean, "false"),
        sa.Column("revision", sa.Uuid),
        required("key", ARRAY(sa.Text), "'{}'"),
        required("columns", JSONB, "'[]'"),
        required("lookups", JSONB, "'{}'"),
        required("origin", sa.Text),
        required("relations", ARRAY(OID), "'{}'"),
        required("types", ARRAY(OID), "'{}'"),
        sa.Column("layout", BYTEA),
        sa.Column("storage", BYTEA),
        sa.Column("definitions", BYTEA),
        required("stragglers", ARRAY(sa.BigInteger), "'{}'"),
        required("horizon", sa.BigInteger, "0"),
        sa.Column("horizon_at", TIME),
        required("forgotten", sa.BigInteger, "0"),
        sa.UniqueConstraint("schema_name", "table_name", name="tables_name"),
        schema="wakeline",
    )
    op.create_table(
        "inbox",
        sa.Column("seq", sa.BigInteger, sa.Identity(always=True), nullable=False),
        required("xid", sa.BigInteger),
        required("at", TIME),
        required("table_id", sa.Integer),
        required("relation", OID),
        sa.Column("actor", sa.Text),
        sa.Column("before", JSONB),
        sa.Column("after", JSONB),
        sa.Index("inbox_transaction", "table_id", "xid"),
        schema="wakeline",
    )
    # Giving back the empty end of the inbox would lock writers out. The replica identity lets rows be
    # deleted where a publication covers all tables.
    op.execute("alter table wakeline.inbox set (vacuum_truncate = false, toast.vacuum_truncate = false)")
    op.execute("alter table wakeline.inbox replica identity full")
    op.create_table(
        "changes",
        required("position", sa.BigInteger),
        required("version", sa.BigInteger),
        required("at", TIME),
        required("table_id", sa.Integer),
        required("id", BYTEWISE),
        required("entity", BYTEWISE),
        sa.Column("actor", sa.Text),
        sa.Column("image", JSONB),
        sa.PrimaryKeyConstraint("table_id", "position"),
        sa.Index("changes_entity", "entity", "version", unique=True, postgresql_include=["position"]),
        schema="wakeline",
    )
    op.create_table(
        "seals",
        required("position", sa.BigInteger),
        required("stamp", sa.BigInteger),
        required("superseded", sa.BigInteger),
        required("at", TIME),
        required("table_id", sa.Integer),
        sa.Column("snapshot", sa.Text),
        required("boot", sa.Text),
        sa.PrimaryKeyConstraint("table_id", "position"),
        schema="wakeline",
    )
    op.create_table(
        "lookups",
        required("position", sa.BigInteger),
        required("lookup", sa.BigInteger),
        required("table_id", sa.Integer),
        sa.PrimaryKeyConstraint("table_id", "position", "lookup"),
        sa.Index("lookups_value", "lookup", "position"),
        schema="wakeline",
    )
    op.create_table(
        "keys",
        sa.Column("id", sa.Uuid, primary_key=True, server_default=sa.text("gen_random_uuid()")),
        required("secret", BYTEA, "uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())"),
        required("created_at", TIME, "clock_timestamp()"),
        schema="wakeline",
    )
    op.execute("insert into wakeline.keys default values")


def downgrade() -> None:
    functions.remove()
    for table in ("keys", "lookups", "seals", "changes", "inbox", "tables"):
        op.drop_table(table, schema="wakeline")
