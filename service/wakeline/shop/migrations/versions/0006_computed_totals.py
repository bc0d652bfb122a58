"""Let an order refer to its customer by id, and keep only the part of its total that is not in its lines."""

import sqlalchemy as sa
from alembic import context, op
from alembic.script import ScriptDirectory

revision = "0006"
down_revision = "0005"

GOODS = "(select coalesce(sum(quantity * price), 0) * 100 from lines where order_id = orders.id)"


def upgrade() -> None:
    op.execute("drop function add_customer, keep_total cascade")
    op.add_column("orders", sa.Column("customer_id", sa.Integer, sa.ForeignKey("customers.id"), index=True))
    op.add_column("orders", sa.Column("charges", sa.Integer, nullable=False, server_default="0"))
    op.execute(f"""
        update orders set customer_id = customers.id, charges = total - {GOODS}
        from customers where customers.name = orders.customer
    """)
    op.alter_column("orders", "customer_id", nullable=False)
    op.drop_column("orders", "customer")
    op.drop_column("orders", "total")


def downgrade() -> None:
    op.add_column("orders", sa.Column("customer", sa.String(200)))
    op.add_column("orders", sa.Column("total", sa.Integer, nullable=False, server_default="0"))
    op.execute(f"""
        update orders set customer = customers.name, total = greatest(0, charges + {GOODS})
        from customers where customers.id = orders.customer_id
    """)
    op.alter_column("orders", "customer", nullable=False)
    op.drop_column("orders", "customer_id")
    op.drop_column("orders", "charges")
    op.create_check_constraint("customer_is_named", "orders", "customer <> ''")
    op.create_check_constraint("total_is_not_negative", "orders", "total >= 0")
    op.create_foreign_key(
        "customer_is_known", "orders", "customers", ["customer"], ["name"], onupdate="cascade"
    )
    op.create_index("orders_by_total", "orders", ["total", "id"])
    op.create_index("orders_by_customer", "orders", ["customer", "id"])
    rules = ScriptDirectory.from_config(context.config).get_revision(down_revision).module
    for name in ("add_customer", "keep_total"):
        function, occasion = rules.TRIGGERS[name]
        op.execute(function)
        op.execute(f"create trigger {name} {occasion} for each row execute function {name}()")
