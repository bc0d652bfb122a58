"""A related row reads and matches the same from its table and from an image, whatever its types and names."""

from tests.feeds.test_values import ORDERED, SETUP, UNORDERED
from tests.relations.trade import RelatedCopy, related_feed, sent
from wakeline.query import Entity, Relation


def entities(**relations):
    return {"orders": Entity(table="parents", relations=relations), "children": Entity(table="children")}


async def test_every_type_is_nested_as_it_is_served_and_is_not_sent_again_for_its_source(
    sql, track, changelog
):
    types = {f"c{n}": each for n, each in enumerate((ORDERED | UNORDERED).items())}
    await sql.execute(f"""
        {SETUP}
        create table parents (id integer primary key); insert into parents values (1);
        create table children (
            id integer primary key, parent integer, unused integer,
            {", ".join(f"{name} {type_}" for name, (type_, _) in types.items())}
        )
    """)
    expected = [dict.fromkeys(types) for _ in range(6)]
    await sql.execute("insert into children select n, 1 from generate_series(0, 5) n")
    for name, (type_, values) in types.items():
        for id, (written, read) in enumerate(values):
            await sql.execute(f"update children set {name} = $1::text::{type_} where id = {id}", written)
            expected[id][name] = read
    await track("parents")
    await track("children")
    related = entities(all=Relation(many="children", by={"id": "parent"}))
    feed = related_feed(changelog, ["id", *(f"all.{name}" for name in types)], entities=related)
    live, past = RelatedCopy(feed), RelatedCopy(feed)
    await live.pull()
    cut = await changelog.cut(["parents", "children"])
    await sql.execute("update children set unused = 1; insert into children (id, parent) values (9, 1)")
    await past.poll(cut)
    await sql.execute("delete from children where id = 9")

    assert live.entries["1"]["all"] == past.entries["1"]["all"] == expected
    assert await past.pull() == []


async def test_odd_names_and_keys_of_several_columns_relate(sql, track, changelog):
    await sql.execute("""
        create table parents ("a b" text, "%s" char(3), "all.n" text, primary key ("a b", "%s"));
        create table children (
            "k'" text, n integer, "id" text, x char(3), tags text[], "$1"":" text, primary key ("k'", n)
        );
        insert into parents values ('~_', 'p', 'own'), ('', 'p', 'own');
        insert into children values ('_~1', 1, '~_', 'p', '{red}', 'v')
    """)
    await track("parents")
    await track("children")
    related = entities(all=Relation(many="children", by={"a b": "id", "%s": "x"}))
    output = ["id", "all.n", "all.id", 'all.$1":']
    copy = RelatedCopy(related_feed(changelog, output, entities=related, criteria="all.tags=contains=red"))

    assert await copy.pull() == [
        {"entry": {"id": "~0~1_p  ", "all.n": "own", "all": [{"id": "~1~01_1", '$1":': "v"}]}}
    ]
    cut = await changelog.cut(["parents", "children"])
    await sql.execute("update children set id = ''")
    again = RelatedCopy(copy.feed)
    assert sent(await again.poll(cut)) == ["~0~1_p  "]
    assert sent(await copy.pull()) == ["-~0~1_p  ", "_p  "]
