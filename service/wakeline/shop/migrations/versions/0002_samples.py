"""Add sample rows. As a revision this happens once, so what a visitor changes or deletes stays so."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

from wakeline.shop.samples import sample_orders, sample_products

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name, rows in (("orders", sample_orders(datetime.now(UTC))), ("products", sample_products())):
        op.bulk_insert(sa.table(name, *map(sa.column, rows[0])), rows)


def downgrade() -> None:
    """The rows stay, since they may have been changed."""
