"""Each mistake in a computed property is named with its remedy."""

import pytest

from tests.relations.computed import with_computed
from tests.relations.trade import related_feed
from wakeline import Computed
from wakeline.protocol import SetupError

CLOCK = "depends on the clock.* To show what is overdue, compute the due date"
MISTAKES = [
    ("placed_at < now()", CLOCK),
    ("due < CURRENT_DATE", CLOCK),
    ("age(due)", CLOCK),
    ("due < 'today'", CLOCK),
    ("due < $d$Tomorrow$d$", CLOCK),
    ("note = 'now' or placed_at < 'now'::timestamptz", CLOCK),
    ("placed_at + interval '14 days'", "Name the zone, as in .*at time zone 'UTC'"),
    ("date_trunc('month', due)", r"Cast a date first, as in date_trunc\('month', due::timestamp\)"),
    ("to_char(due, 'YYYY')", "extract in place of to_char"),
    ("concat(note, rank)", r"not immutable.* \|\| in place of concat"),
    ("random()", "not immutable"),
    ("current_user", "not immutable"),
    ("twice(rank)", r"uses the function \S*twice\(integer\), which is not built into Postgres"),
    ("rank::small", r"uses the type \S*small"),
    ("(select max(id) from products)", "subquery in a formula. A formula reads its own entity only"),
    ("sum(rank)", "aggregate functions are not allowed in a formula.* sum: lines.amount"),
    ("buyer.name", "reads its own entity only.* from: customer.name"),
    ("generate_series(1, rank)", "set-returning functions are not allowed in a formula"),
    ("rnak + 1", 'the property "rnak" does not exist. Its properties are: id, customer.*, worth'),
    ("CREATED + 1", "between double quotes"),
    ('"VERSION" + 1', "VERSION counts writes"),
    ("rank +", "Postgres says: syntax error"),
    ("1) is null)); drop table orders; --", "Postgres says: "),
    ("rank, note", "Postgres says: "),
    ("note + 1", r"operator does not exist: text \+ integer.* explicit type casts"),
    ("x + 1", "circle: x uses x"),
    ("y + 1", "circle: x uses y uses x"),
    (Computed(from_="lines.quantity"), "several values. Write sum, min, max, avg or count"),
    (Computed(from_="rank"), "takes a name that follows a relation"),
    (Computed(from_="buyer.nmae"), "from, in buyer.nmae, names nmae"),
    (Computed(from_="buyer.VERSION"), "VERSION counts writes"),
    (Computed(sum="lines"), "names the relation lines. Name its properties"),
    (Computed(sum="lines.quantity * 2"), "takes one name. Give the related component a formula"),
    (Computed(sum="lines.item.name"), "sum does not take a value of the type text"),
    (Computed(max="buyer.members.active"), "max does not take a value of the type boolean"),
    (Computed(max="lines.spot"), "max does not take a value of the type point"),
    (Computed(count="liens"), "count names liens"),
    (Computed(sum="buyer.orders.x"), "circle: x uses x"),
]


async def test_a_wrong_definition_is_named_with_its_remedy(sql, changelog):
    await sql.execute("""
        alter table orders add due date; alter table lines add spot point; create domain small as integer;
        create function twice(n integer) returns integer language sql immutable as 'select n * 2'
    """)

    for definition, message in MISTAKES:
        entities = with_computed(orders={"x": definition, "y": "x * 2"})
        with pytest.raises(SetupError, match=f"entity.computed.x: .*{message}"):
            await related_feed(changelog, ["id", "x"], entities=entities).check()
    assert await sql.fetchval("select count(*) from orders") == 4


async def test_check_names_the_indexes_that_a_rollup_and_a_lookup_need(sql, changelog):
    feed = related_feed(
        changelog, ["id", "VERSION", "last_item"], entities=with_computed(), variables=("rep",)
    )
    assert await feed.check() == []
    await sql.execute("drop index lines_product_idx, customers_rep_idx")

    remedies = [warning.partition(" ON ")[2].removeprefix("public.") for warning in await feed.check()]

    assert sorted(remedies) == ['customers ("rep")', 'lines ("product")']


async def test_check_warns_of_a_search_in_what_the_route_does_not_show(changelog):
    search = "buyer.name", "note"
    feed = related_feed(changelog, ["id", "VERSION", "who"], entities=with_computed(), search=search)

    (warning,) = await feed.check()

    assert warning.startswith("query.search names note, which the route does not show")
