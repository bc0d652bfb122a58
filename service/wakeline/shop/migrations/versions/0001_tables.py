"""Create the orders and the products, and track them."""

import sqlalchemy as sa
from alembic import op

from wakeline import track_table, untrack_table

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "orders",
        sa.Column(
            "id",
            sa.Text,
            primary_key=True,
            server_default=sa.text("replace(gen_random_uuid()::text, '-', '')"),
        ),
        sa.Column("customer", sa.String(200), nullable=False),
        sa.Column("status", sa.Text, nullable=False, server_default="pending"),
        sa.Column("total", sa.Integer, nullable=False),
        sa.Column("placed_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
        sa.CheckConstraint("customer <> ''", name="customer_is_named"),
        sa.CheckConstraint(
            "status in ('pending', 'approved', 'shipped', 'cancelled')", name="status_is_known"
        ),
        sa.CheckConstraint("total >= 0", name="total_is_not_negative"),
        sa.Index("orders_by_time", "placed_at", "id"),
    )
    op.create_table(
        "products",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("supplier", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("category", sa.Text),
        sa.Column("price", sa.Numeric(10, 2), nullable=False),
        sa.CheckConstraint("price >= 0", name="price_is_not_negative"),
    )
    track_table("orders")
    track_table("products")


def downgrade() -> None:
    for table in ("products", "orders"):
        untrack_table(table)
        op.drop_table(table)
