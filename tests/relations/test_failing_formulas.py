"""A row on which a formula fails is named, stops only the feeds that need it, and can be mended."""

import pytest

from tests.relations.computed import with_computed
from tests.relations.trade import RelatedCopy, sent, totals_feed
from wakeline import Computed
from wakeline.protocol import TokenExpired, Unavailable

ENTITIES = with_computed(
    lines={"each": "12 / quantity"},
    orders={"eaches": Computed(sum="lines.each"), "number": "note::integer"},
)
BREAK, MEND = (f"update lines set quantity = {n} where order_id = 3" for n in (0, 6))
USES = {
    "output": ("eaches", {}),
    "nested": ("lines.each", {}),
    "criteria": ("eaches", {"criteria": "eaches>0"}),
    "related criteria": ("lines.each", {"criteria": "lines.each>0"}),
    "sort": ("eaches", {"top": 9, "sort": "eaches"}),
    "search": ("eaches", {"search": "2", "top": 9, "count": "true"}),
}


@pytest.mark.parametrize(("name", "query"), USES.values(), ids=USES)
async def test_it_is_named_and_other_tenants_go_on(sql, changelog, follow, name, query):
    def of(customer):
        return follow(name, entities=ENTITIES, search=(name,), path={"customer": customer}, query=query)

    ann, bob = of("a"), of("b")
    for copy in ann, bob:
        await copy.pull()
    await sql.execute(BREAK)

    for copy in bob, of("b"):
        with pytest.raises(
            Unavailable, match=f"entity 3 .* {name} cannot be computed: division by zero"
        ) as error:
            await copy.pull()
        assert error.value.details == {"id": "3", "property": name}
    assert changelog.problems
    assert await ann.pull() == []
    assert sent(await of("a").pull())
    await sql.execute(MEND)
    assert sent(await bob.pull()) == ["3"]


@pytest.mark.parametrize("name", ["buyer.number", "whose"])
async def test_a_related_row_that_no_entity_names_stops_nothing(sql, follow, name):
    await sql.execute("update customers set name = '7'; insert into customers values ('c', 'no number', 1)")
    entities = with_computed(customers={"number": "name::integer"}, orders={"whose": "who::integer"})
    query = {"criteria": f"{name}==7", "top": 9, "sort": name}

    copy = follow(name, entities=entities, path={"buyer.rep": "1"}, query=query)

    assert sent(await copy.poll()) == ["1", "2"]


async def test_the_message_quotes_no_value_of_a_column_that_is_not_shown(sql, follow):
    await sql.execute("insert into orders (id, note) select n, n from generate_series(5, 99) n")
    await sql.execute("update orders set note = 'a secret' where id = 61")

    with pytest.raises(Unavailable, match="entity 61 .* invalid text representation") as error:
        await follow("number", entities=ENTITIES).pull()

    assert "secret" not in str(error.value)


async def test_a_row_that_may_be_another_tenants_is_named_only_in_the_log(sql, follow, caplog):
    await sql.execute("update orders set note = 'x' where id = 3")

    with pytest.raises(Unavailable, match="An entity cannot be sent") as error:
        await follow(entities=ENTITIES, path={"number": "1"}).pull()

    assert "id" not in error.value.details
    assert "The entity 3 cannot be sent" in caplog.text


async def test_a_row_that_the_routes_computed_criteria_hide_is_not_named(sql, follow):
    await sql.execute("update orders set note = 'x'")
    copy = follow("number", entities=ENTITIES, criteria="line_count==1;", query={"criteria": "number==7"})

    with pytest.raises(Unavailable, match="The entity 2 cannot be sent"):
        await copy.pull()


async def test_a_computed_scope_shields_a_tenant_as_a_column_does(sql, follow):
    await sql.execute("update orders set note = case id when 3 then 'x' else '7' end")
    copy = follow("number", entities=ENTITIES, path={"line_count": "2"}, query={"criteria": "number==7"})
    assert sent(await copy.pull()) == ["1"]


async def test_totals_name_the_row_only_to_the_operator(sql, changelog):
    await sql.execute(BREAK)
    totals = {"orders": {"count": "id"}, "all": {"sum": "eaches"}}

    with pytest.raises(Unavailable, match="An entity cannot be sent") as error:
        await RelatedCopy(totals_feed(changelog, [], totals, entities=ENTITIES)).pull()

    assert "id" not in error.value.details
    assert "The entity 3 cannot be sent" in str(changelog.problems)


async def test_a_paged_read_that_began_before_the_row_was_mended_starts_again(sql, follow):
    await sql.execute(BREAK)
    copy = follow("eaches", entities=ENTITIES, query={"limit": 1})
    await copy.poll()
    await sql.execute(MEND)

    with pytest.raises(TokenExpired):
        await copy.pull()
    await copy.recover()

    assert copy.entries["3"]["eaches"] == "2"
