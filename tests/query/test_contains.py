"""`=contains=` selects the same entities in a window and in a change."""

import pytest

from wakeline.protocol import InvalidInput

THINGS = r"""
    create table things (
        id integer primary key, name text, code char(4), tags varchar[], sizes numeric[], seen timestamp[],
        notes jsonb[], spots point[], weight integer
    )
"""
ROWS = r"""
    insert into things (id, name, code, tags, sizes, seen) values
        (1, 'Big Kettle', 'AB', '{red,"a b"}', '{{1.50,2},{3,4}}', '{2026-01-01 10:00}'),
        (2, '100% cotton_*', 'xaby', '{Red,null}', '{}', null),
        (3, 'back\slash', null, '{"null"}', '{15}', '{}'),
        (5, 'Café ÜBER Иван', null, null, null, null),
        (4, null, null, null, null, null)
"""
SELECTED = {
    "name=contains=kET": ["1"],
    "name=contains=%": ["2"],
    "name=contains=_": ["2"],
    "name=contains=*": ["2"],
    "name=contains=b*e": [],
    r"name=contains=\s": ["3"],
    'name=contains=""': ["1", "2", "3", "5"],
    'name=contains="CAFÉ über иВ"': ["5"],
    "name=contains=cafe": [],
    "code=contains=ab": ["1", "2"],
    "tags=contains=red": ["1"],
    "tags=contains=a": [],
    'tags=contains="a b",tags=contains="null"': ["1", "3"],
    "sizes=contains=1.5": ["1"],
    "seen=contains=2026-01-01T12:00:00+02:00": ["1"],
}


@pytest.fixture
async def things(sql, track):
    await sql.execute(THINGS)
    await track("things")


async def test_a_text_holds_the_value_in_any_case_and_an_array_has_it(things, sql, copy_of):
    early = {criteria: copy_of("things", query={"criteria": criteria}) for criteria in SELECTED}
    for copy in early.values():
        await copy.pull()
    await sql.execute(ROWS)

    for criteria, ids in SELECTED.items():
        for copy in early[criteria], copy_of("things", query={"criteria": criteria}):
            await copy.pull()
            assert sorted(copy.entries) == ids, criteria


async def test_what_cannot_contain_a_value_is_refused_with_the_reason(things, copy_of):
    for criteria, reason in {
        "weight=contains=1": "takes a text, or an array",
        "notes=contains=1": "takes a text, or an array",
        'spots=contains="(1,2)"': "cannot be compared",
        "sizes=contains=big": "invalid input syntax",
        "seen=contains=today": "is not a time",
        "name=contains=null": "has no meaning",
        "name=contains=(a,b)": "takes one value",
    }.items():
        with pytest.raises(InvalidInput, match=reason):
            await copy_of("things", query={"criteria": criteria}).pull()
