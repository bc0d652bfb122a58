"""What a table refuses is told to the caller in plain words, and costs a sheet only that row."""

import pytest

from tests.support.writes import refusal, send

MANIFEST = """
    components:
      things:
        entity: { table: things }
        exposition:
          /:
            anonymous: true
            POST: { endpoint: create, io:input: ALL }
            /imports: { POST: { endpoint: import, io:input: ALL, io:output: true } }
""".replace("ALL", "[id, name, price, state, starts, ends]")
FAILURES = {
    **{
        code: f"raise exception 'No, thanks' using errcode = '{code}'"
        for code in ("P0001", "AB123", "42501", "22023", "23505", "28000", "53400", "57014", "08006", "XX000")
    },
    **{code: f"raise exception 'No, thanks' using errcode = '{code}'" for code in ("01000", "02000")},
    "assert": "assert false, 'No, thanks'",
    "strict": "select 1 into strict new.price where false",
    "case": "case 1 when 2 then null; end case",
}


@pytest.fixture
async def server(serve, sql, track):
    await sql.execute("""
        create table things (
            id int primary key,
            name varchar(12) check (name <> '') check (length(name) >= 2) check (name !~ 'x{3}'),
            price numeric(5, 2) check (price between 0 and 500),
            state varchar(9) check (state in ('new', 'it''s old')),
            starts date, ends date, check (ends >= starts)
        )
    """)
    await track("things")
    return await serve(MANIFEST)


async def problems(server, sheet):
    report = await (await server.http.post("/things/imports/", data=sheet)).json()
    return report["imported"], [problem["reason"] for problem in report["problems"]]


@pytest.mark.parametrize(
    "trigger",
    [
        "trigger refuse before insert on things",
        "constraint trigger refuse after insert on things deferrable initially deferred",
    ],
)
async def test_a_trigger_refuses_in_its_own_words_whatever_its_code(server, sql, trigger):
    branches = " ".join(
        f"if new.name = '{name}' then {failure}; end if;" for name, failure in FAILURES.items()
    )
    await sql.execute(f"""
        create function refuse() returns trigger language plpgsql as $$ begin {branches} return new; end $$;
        create {trigger} for each row execute function refuse();
    """)

    for name, failure in FAILURES.items():
        status, code, details = refusal(await send(server, "POST", "/things/", {"id": 1, "name": name}))

        assert (status, code) == (422, "CONSTRAINT_VIOLATION"), name
        assert (details["reason"] == "No, thanks") == ("thanks" in failure)
    rows = "".join(f"{id},{name}\n" for id, name in enumerate(["first", *FAILURES, "last"]))
    imported, reasons = await problems(server, "id,name\n" + rows)
    assert (imported, len(reasons), reasons[1]) == (
        2,
        len(FAILURES),
        "The table refuses the row: No, thanks.",
    )


async def test_a_trigger_of_an_operations_own_statement_refuses_alike(serve_orders, sql):
    server = await serve_orders()
    await sql.execute("""
        create function refuse() returns trigger language plpgsql as $$
            begin raise exception 'Closed' using errcode = 'AB123'; end $$;
        create trigger refuse before update on orders for each row execute function refuse();
    """)

    for path in ("/orders/sql/", "/orders/loose/"):
        refused = await send(server, "POST", path, {"statement": "update orders set total = 1"})

        assert refusal(refused) == (422, "CONSTRAINT_VIOLATION", {"reason": "Closed"})


async def test_a_rejected_row_is_told_what_its_values_must_be(server):
    sheet = """id,name,price,state,starts,ends
        1,"",,,,
        2,a,,,,
        3,xxx,,,,
        4,a name too long,,,,
        5,,-1,,,
        6,,1000,,,
        7,,,used,,
        8,,,,2024-02-01,2024-01-01
    """

    assert (await problems(server, sheet))[1] == [
        "The value of name must not be empty.",
        "The value of name must have at least 2 characters.",
        "The value of name is not allowed by the rule things_name_check2.",
        "The value of name is too long. It may have 12 characters.",
        "The value of price must be at least 0 and be at most 500.",
        "The value of price is too large. It must be below 1000.",
        "The value of state must be one of new, it's old.",
        "The value of ends must be on or after starts.",
    ]
