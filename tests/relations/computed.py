"""Computed properties for the tables of `trade`, each beside the SQL that gives it in a plain SELECT."""

from msgspec.structs import replace

from tests.relations.trade import ENTITIES
from wakeline import Computed

_LINES = "from lines l where l.order_id = t.id"
_ORDERS = "from orders o where o.customer = t.id"
DEFINITIONS = {
    "lines": {
        "amount": ("quantity * coalesce(code, 1)", "t.quantity * coalesce(t.code, 1)"),
        "share": ("quantity / 3.0::float8", "t.quantity / 3.0::float8"),
        "what": (Computed(from_="item.name"), "(select name from products where id = t.product)"),
        "label": (
            "coalesce(what, '?') || ' x' || quantity",
            "coalesce((select name from products where id = t.product), '?') || ' x' || t.quantity",
        ),
    },
    "orders": {
        "who": (Computed(from_="buyer.name"), "(select name from customers where id = t.customer)"),
        "rep": (Computed(from_="buyer.rep"), "(select rep from customers where id = t.customer)"),
        "line_count": (Computed(count="lines"), f"(select count(*) {_LINES})"),
        "coded": (Computed(count="lines.code"), f"(select count(code) {_LINES})"),
        "worth": (Computed(sum="lines.amount"), f"(select coalesce(sum(amount), 0) {_LINES})"),
        "shares": (Computed(sum="lines.share"), f"(select coalesce(sum(share), 0) {_LINES})"),
        "least_code": (Computed(min="lines.code"), f"(select min(code) {_LINES})"),
        "last_item": (Computed(max="lines.item.name"), f"(select max(what) {_LINES})"),
        "mean": (Computed(avg="lines.quantity"), f"(select avg(quantity) {_LINES})"),
        "big_count": (
            Computed(count="big"),
            f"(select count(*) {_LINES} and quantity > 1 and what is distinct from 'mug')",
        ),
        "score": (
            "worth + coalesce(rank, 0)",
            f"(select coalesce(sum(amount), 0) {_LINES}) + coalesce(rank, 0)",
        ),
    },
    "customers": {
        "boss": (Computed(from_="head.name"), "(select name from public.customers where id = t.parent)"),
        "order_count": (Computed(count="orders"), f"(select count(*) {_ORDERS})"),
        "revenue": (Computed(sum="orders.worth"), f"(select coalesce(sum(worth), 0) {_ORDERS})"),
        "pieces": (
            Computed(sum="orders.lines.quantity"),
            "(select coalesce(sum(quantity), 0) from lines l join orders o on o.id = l.order_id"
            " where o.customer = t.id)",
        ),
        "shout": ("upper(coalesce(name, 'nobody'))", "upper(coalesce(t.name, 'nobody'))"),
    },
}


def with_computed(**more):
    """The entities of `trade`. `more` adds or replaces definitions, by component."""
    defined = {table: {name: ours for name, (ours, _) in each.items()} for table, each in DEFINITIONS.items()}
    return {
        table: replace(entity, computed=defined.get(table, {}) | more.get(table, {}))
        for table, entity in ENTITIES.items()
    }


class WithComputedColumns:
    """A connection on which each table seems to have its computed properties as columns."""

    def __init__(self, connection, **more):
        """`more` has SQL over those columns, by table and name."""
        self._connection = connection
        self._more = more

    async def fetch(self, query):
        def extended(rows, columns):
            added = "".join(f", {sql} as {name}" for name, sql in columns.items())
            return f"(select t.*{added} from {rows} t)"

        tables = []
        for table, definitions in DEFINITIONS.items():
            rows = extended(table, {name: sql for name, (_, sql) in definitions.items()})
            tables.append(f"{table} as {extended(rows, self._more.get(table, {}))}")
        return await self._connection.fetch(f"with {', '.join(tables)} {query}")
