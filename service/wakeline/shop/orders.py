"""The orders' own operations: one in a transaction, and one that streams its reply."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from msgspec import Meta, Struct
from sqlalchemy import func, select
from sqlalchemy.dialects.postgresql import insert

from wakeline import Context, operation
from wakeline.shop.models import Customer, Line, Order

Month = Annotated[str, Meta(pattern="^[12][0-9]{3}-(0[1-9]|1[0-2])$", max_length=7, examples=["2026-01"])]


class Summary(Struct):
    month: str
    orders: int
    revenue: int


@operation(transaction=True)
async def enter(
    customer: Annotated[str, Meta(max_length=200)],
    total: Annotated[int, Meta(ge=0, lt=2**31)],
    context: Context,
) -> Any:
    """Enters a sale from a till, which knows a name and an amount in cents. A new name adds a customer."""
    await context.connection.execute(insert(Customer).values(name=customer).on_conflict_do_nothing())
    customer_id = await context.connection.scalar(select(Customer.id).where(Customer.name == customer))
    order = await context.execute("store.orders.create", {"customer_id": customer_id, "charges": total})
    return order | {"customer": customer, "total": total}


@operation
async def export(
    months: Annotated[list[Month], Meta(max_length=240)], context: Context
) -> AsyncIterator[Summary]:
    """The orders and the revenue, in cents, of each month in UTC. Cancelled orders are left out."""
    goods = select(func.coalesce(func.sum(Line.quantity * Line.price), 0)).where(Line.order_id == Order.id)
    total = Order.charges + goods.scalar_subquery() * 100
    for month in months:
        start = datetime.strptime(month, "%Y-%m").replace(tzinfo=UTC)
        end = (start + timedelta(days=31)).replace(day=1)
        sums = select(func.count(), func.coalesce(func.sum(total), 0)).where(
            Order.placed_at >= start, Order.placed_at < end, Order.status != "cancelled"
        )
        # The connection goes back before the yield, which lasts as long as a slow client takes.
        async with context.database.connect() as connection:
            orders, revenue = (await connection.execute(sums)).one()
        yield Summary(month, orders, int(revenue))
