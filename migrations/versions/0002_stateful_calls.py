"""Stateful calls: the processes that are alive, and the messages between them."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import BYTEA

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "instances",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        schema="wakeline",
    )
    op.create_table(
        "messages",
        sa.Column("recipient", sa.Text, primary_key=True),
        sa.Column("seq", sa.BigInteger, sa.Identity(always=True), primary_key=True),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("body", BYTEA, nullable=False),
        schema="wakeline",
        prefixes=["UNLOGGED"],  # A message is worth nothing after a crash, and should not wait for the disk.
    )


def downgrade() -> None:
    op.drop_table("messages", schema="wakeline")
    op.drop_table("instances", schema="wakeline")
