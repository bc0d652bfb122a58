"""The shop's tables. Wakeline needs nothing of them but a primary key. Revision 0005 has their trigger."""

from datetime import datetime
from decimal import Decimal

from sqlalchemy import (
    CheckConstraint,
    Computed,
    DateTime,
    ForeignKey,
    Identity,
    Index,
    Numeric,
    String,
    Text,
    func,
    text,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Model(DeclarativeBase):
    pass


class Rep(Model):
    __tablename__ = "reps"

    id: Mapped[str] = mapped_column(Text, primary_key=True)
    """The `sub` of their credential."""
    name: Mapped[str] = mapped_column(Text)


class Customer(Model):
    __tablename__ = "customers"
    __table_args__ = (CheckConstraint("is_visible(name)", name="name_is_visible"),)

    id: Mapped[int] = mapped_column(Identity(), primary_key=True)
    name: Mapped[str] = mapped_column(String(200), unique=True)
    plain_name: Mapped[str] = mapped_column(Text, Computed("plain(name::text)", persisted=True))
    """Without accents and apostrophes, to search in."""
    rep_id: Mapped[str | None] = mapped_column(Text, ForeignKey("reps.id", ondelete="set null"), index=True)


class Order(Model):
    __tablename__ = "orders"
    __table_args__ = (
        CheckConstraint("status in ('pending', 'approved', 'shipped', 'cancelled')", name="status_is_known"),
        Index("orders_by_time", "placed_at", "id"),
        Index("orders_by_status", "status", "placed_at", "id"),
    )

    id: Mapped[str] = mapped_column(
        Text, primary_key=True, server_default=text("replace(gen_random_uuid()::text, '-', '')")
    )
    customer_id: Mapped[int] = mapped_column(ForeignKey("customers.id"), index=True)
    status: Mapped[str] = mapped_column(Text, server_default="pending")
    charges: Mapped[int] = mapped_column(server_default="0")
    """For delivery and the like, in cents. A discount is negative. The manifest computes the total."""
    placed_at: Mapped[datetime] = mapped_column(DateTime(timezone=True), server_default=func.now())


class Line(Model):
    __tablename__ = "lines"
    __table_args__ = (CheckConstraint("quantity > 0", name="quantity_is_positive"),)

    order_id: Mapped[str] = mapped_column(Text, ForeignKey("orders.id", ondelete="cascade"), primary_key=True)
    product_id: Mapped[str] = mapped_column(Text, primary_key=True, index=True)
    """No foreign key, since a line outlives its product."""
    quantity: Mapped[int]
    price: Mapped[Decimal] = mapped_column(Numeric(10, 2))
    """The product's, when it was ordered."""


class Category(Model):
    __tablename__ = "categories"

    name: Mapped[str] = mapped_column(Text, primary_key=True)
    picture: Mapped[str | None] = mapped_column(Text)
    """For its products that have none."""


class Product(Model):
    __tablename__ = "products"
    __table_args__ = (CheckConstraint("price >= 0", name="price_is_not_negative"),)

    id: Mapped[str] = mapped_column(Text, primary_key=True)
    supplier: Mapped[str] = mapped_column(Text)
    name: Mapped[str] = mapped_column(Text)
    category: Mapped[str | None] = mapped_column(Text, ForeignKey("categories.name", onupdate="cascade"))
    price: Mapped[Decimal] = mapped_column(Numeric(10, 2))
    picture: Mapped[str | None] = mapped_column(Text)
    """A path on this site."""
