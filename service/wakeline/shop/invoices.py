"""Someone else's content: the client learns neither the billing provider's address nor its key."""

import os
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import func, select

from wakeline import Context, Refusal, operation
from wakeline.shop.billing import KEY_VARIABLE, URL_VARIABLE, Invoice, Item
from wakeline.shop.models import Customer, Line, Order, Product


@operation(errors=["NO_INVOICE"])
async def locate(parameters: dict[str, str], context: Context) -> dict[str, Any]:
    """An order's invoice, dated at an offset from UTC such as -0800. A rep gets only their own customers'."""
    assert context.identity, "The manifest admits only staff and reps."
    try:
        zone = datetime.strptime(parameters["offset"], "%z").tzinfo
    except ValueError:
        raise Refusal("NO_INVOICE", "Write the offset from UTC as in -0800.") from None
    query = (  # One statement, so that the charges and the lines are of one instant.
        select(Order.id, Customer.name, Order.charges, Order.placed_at)
        .add_columns(func.coalesce(Product.name, Line.product_id), Line.quantity, Line.price)
        .join_from(Order, Customer)
        .outerjoin(Line)
        .outerjoin(Product, Product.id == Line.product_id)
        .where(Order.id == parameters["id"])
        .order_by(Line.product_id)
    )
    if "staff" not in context.identity.roles:
        query = query.where(Customer.rep_id == context.identity.sub)
    async with context.database.connect() as connection:
        rows = (await connection.execute(query)).all()
    if not rows:
        raise Refusal("NO_INVOICE", "There is no such order.")
    order, customer, charges, placed_at, *_ = rows[0]
    items = [Item(name, quantity, int(price * 100)) for *_, name, quantity, price in rows if quantity]
    invoice = Invoice(order, customer, placed_at.astimezone(zone).date(), items, charges)
    return {
        "url": f"{os.environ[URL_VARIABLE]}/invoices",
        "options": {
            "method": "POST",
            "headers": {"x-api-key": os.environ[KEY_VARIABLE], "content-type": "application/json"},
            "body": msgspec.json.encode(invoice).decode(),
        },
    }
