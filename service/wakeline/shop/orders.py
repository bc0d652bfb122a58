"""A reply stream: each month is sent as soon as it is summed."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from typing import Annotated

from msgspec import Meta, Struct
from sqlalchemy import func, select

from wakeline import Context, operation
from wakeline.shop.models import Order

Month = Annotated[str, Meta(pattern="^[12][0-9]{3}-(0[1-9]|1[0-2])$", max_length=7, examples=["2026-01"])]


class Summary(Struct):
    month: str
    orders: int
    revenue: int


@operation
async def export(
    months: Annotated[list[Month], Meta(max_length=240)], context: Context
) -> AsyncIterator[Summary]:
    """The orders and the revenue, in cents, of each month in UTC. Cancelled orders are left out."""
    for month in months:
        start = datetime.strptime(month, "%Y-%m").replace(tzinfo=UTC)
        end = (start + timedelta(days=31)).replace(day=1)
        sums = select(func.count(), func.coalesce(func.sum(Order.total), 0)).where(
            Order.placed_at >= start, Order.placed_at < end, Order.status != "cancelled"
        )
        # The connection goes back before the yield, which lasts as long as a slow client takes.
        async with context.database.connect() as connection:
            orders, revenue = (await connection.execute(sums)).one()
        yield Summary(month, orders, revenue)
