"""Capture that a writer cannot notice, and migrations that pause only the readers of their columns."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

from wakeline.changelog.functions import lock_changelog

revision = "0005"
down_revision = "0004"
functions_digest = "6c00dd858467868d"

# Writes are now numbered by the write-ahead log. The default serves one that is waiting for this transaction
# inside the old trigger. After a restore the sequence can be ahead of the log, so that unsealed writes would
# sort after newer ones: their tables are then treated as just restored.
NUMBER_BY_THE_LOG = """do $$ declare
    number text := $number$(pg_current_wal_insert_lsn() - '0/0')::bigint$number$;
    present bigint;
begin
    begin
        execute 'select ' || number into present;
    exception when others then
        number := '(extract(epoch from clock_timestamp()) * 1000000)::bigint';
        execute 'select ' || number into present;
    end;
    if (select last_value from wakeline.inbox_seq_seq) >= present then
        with ahead as (
            update wakeline.tables set comparison = gen_random_uuid()
            where id in (select table_id from wakeline.inbox where seq >= present) returning id
        )
        update wakeline.seals set snapshot = null
        where (table_id, position) in (select id, wakeline.head(id) from ahead);
    end if;
    alter table wakeline.inbox alter seq drop identity;
    execute 'alter table wakeline.inbox alter seq set default ' || number;
end $$"""


def upgrade() -> None:
    lock_changelog()
    op.create_table(
        "route_use",
        sa.Column("route", sa.Text, primary_key=True),
        sa.Column("day", sa.Date, primary_key=True),
        sa.Column("used_at", sa.DateTime(timezone=True)),
        sa.Column("behind", sa.Interval),
        schema="wakeline",
    )
    op.execute(NUMBER_BY_THE_LOG)
    for column in (
        sa.Column("files", JSONB, nullable=False, server_default="{}"),
        sa.Column("settling", sa.Boolean, nullable=False, server_default="false"),
    ):
        op.add_column("tables", column, schema="wakeline")
    op.create_table(
        "servers",
        sa.Column("id", sa.Uuid, primary_key=True),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("asked_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("serves", JSONB, nullable=False),
        sa.Column("refused", JSONB, nullable=False, server_default="{}"),
        schema="wakeline",
    )


def downgrade() -> None:
    lock_changelog()
    op.drop_table("servers", schema="wakeline")
    op.drop_table("route_use", schema="wakeline")
