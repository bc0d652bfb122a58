"""`init` declares a relation each way for every foreign key between tracked tables."""

from tests.support.server import write_project
from wakeline.admin import current_tables
from wakeline.manifest import load_manifest, starter_for

TABLES = """
    create table people (id int primary key, boss int references people, flights int, "on" int unique);
    create table untracked (id int primary key);
    create table flights (
        line text, n int, pilot_id int references people, "crewId" int references people ("on"),
        secret_id int references people, other_id int references untracked, primary key (line, n)
    );
    create table seats (
        id int primary key, l text, "a.b" int, foreign key ("a.b", l) references flights (n, line)
    )
"""


async def test_each_foreign_key_gives_two_relations_with_names_that_no_property_has(
    sql, track, database, tmp_path
):
    await sql.execute(TABLES)
    for table in "people", "flights", "seats":
        await track(table, exclude=["secret_id"] * (table == "flights"))

    files, _ = await starter_for(database, await current_tables(database))

    assert "#   seats_count: { count: seats }" in files["wakeline.yaml"]
    components = load_manifest(write_project(tmp_path, files.pop("wakeline.yaml"), files)).components
    assert {
        f"{table}.{name}": (relation.one or [relation.many], relation.by)
        for table in ("people", "flights", "seats", "orders")
        for name, relation in components[table].entity.relations.items()
    } == {
        "people.boss_row": ("people", {"boss": "id"}),
        "people.people_by_boss": (["people"], {"id": "boss"}),
        "people.flights_by_pilot": (["flights"], {"id": "pilot_id"}),
        "people.flights_by_crew": (["flights"], {"on": "crewId"}),
        "flights.pilot": ("people", {"pilot_id": "id"}),
        "flights.crew": ("people", {"crewId": "on"}),
        "flights.seats": (["seats"], {"n": "a.b", "line": "l"}),
        "seats.flights": ("flights", {"a.b": "n", "l": "line"}),
    }


async def test_a_foreign_key_to_a_partition_leads_to_its_table_if_the_key_is_unique_there(
    sql, track, database
):
    await sql.execute("""
        create table trips (id int primary key, code int) partition by range (id);
        create table old_trips partition of trips (unique (code)) default;
        create table stops (
            id int primary key, trip_id int references old_trips, code int references old_trips (code)
        )
    """)
    for table in "trips", "stops":
        await track(table)

    files, _ = await starter_for(database, await current_tables(database))

    assert "trip: { one: trips, by: { trip_id: id } }" in files["wakeline.yaml"]
    assert "code: code" not in files["wakeline.yaml"]
