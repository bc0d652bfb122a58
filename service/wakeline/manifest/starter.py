"""The files of a new project."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from wakeline.changelog import TrackedTable
from wakeline.database import Database
from wakeline.query import Entity, Relation, Shape

STARTER_ROLE = "reader"

_EXAMPLES = "examples"
_PLAIN = re.compile(r"(?!(null|true|false)\Z)[a-z_][\w.-]*", re.ASCII | re.IGNORECASE)

_SECRET = re.compile(
    r"passw(or)?d|pass_?(phrase|code|hash)|ciphertext|encrypted|security_?stamp|connection_?string"
    r"|(api|access|private|secret|signing|session|encryption|client|consumer|master|licen[cs]e)_?keys?"
    r"|(secret|token|credential)s?(?![a-z])|(?<![a-z])("
    r"pass|pwd?|salt|hash|[th]?otp|pin|jwt|cv[cv]|ssn|card_?number|dsn|mnemonic"
    r"|(auth|backup|recovery|reset|security|verification|confirmation|activation|remember|mfa|2fa|two_?factor)"
    r"_?(code|key|answer|digest|seed)s?"
    r")(?![a-z])"
)
_OF_ITS_TABLE = ("key", "value", "code")
"""Columns that hold what their table is named for, as `key` does in `auth_token`."""

_HEAD = """\
# After a change, run: wakeline check wakeline.yaml
components:
"""

_ENTITY = """\
  {name}:
    entity:
      table: {table}
      # created: COLUMN    # The timestamp behind CREATED, to read newest first.
{relations}{computed}"""

_COMPUTED = """\
      # computed:          # To serve one, add its name to io:output.
"""

_FEED = """\
    exposition:
      /feed:
        auth:role: {role}
        GET:
          endpoint: stream
{left_out}          io:output: [{output}]
          query:
            limit: {{ value: 1000, range: [1, 10000] }}
      # /totals:           # Live totals. Name properties in group to get an entry for each of their values.
      #   auth:role: {role}
      #   GET: {{ endpoint: totals, query: {{ group: [], totals: {{ rows: count }} }} }}
"""

_LEFT_OUT = """\
          # Left out, because the name suggests a secret: {names}.
          # To keep one out of the changelog too, run: wakeline track TABLE --exclude COLUMN
"""

_NO_FEED = "    # It has no feed, because its ids would show what may be a secret: {names}.\n"

_TAIL = f"""\
  {_EXAMPLES}:
    operations: operations.py
    exposition:
      /countdown:
        auth:role: {STARTER_ROLE}
        POST:
          endpoint: countdown
          io:input: [start]
          io:output: [remaining]
"""

_OPERATIONS = '''\
"""Operations that wakeline.yaml serves. Input is checked against their annotations."""

import asyncio
from collections.abc import AsyncIterator

from wakeline import operation


@operation
async def countdown(start: int = 3) -> AsyncIterator[dict[str, int]]:
    """Counts down to zero. Each chunk reaches the client as soon as it is yielded."""
    for remaining in range(start, 0, -1):
        yield {"remaining": remaining}
        await asyncio.sleep(1)
    yield {"remaining": 0}
'''

_FOREIGN_KEYS = """
    select distinct child.name, parent.name, array_agg(near.attname::text order by place),
        array_agg(far.attname::text order by place)
    from pg_constraint c
        -- Older schemas declare their foreign keys on each partition.
        join unnest($1::text[]) child(name)
            on to_regclass(child.name) in (c.conrelid, pg_partition_root(c.conrelid))
        -- One may refer to a partition, by a key that is unique in the whole table.
        join unnest($1::text[]) parent(name) on to_regclass(parent.name) in (
            c.confrelid, (select indrelid from pg_index where indexrelid = pg_partition_root(c.conindid))
        )
        cross join unnest(c.conkey, c.confkey) with ordinality pair(near, far, place)
        join pg_attribute near on (near.attrelid, near.attnum) = (c.conrelid, pair.near)
        join pg_attribute far on (far.attrelid, far.attnum) = (c.confrelid, pair.far)
    where c.contype = 'f'
    group by c.oid, 1, 2
    order by 1, 3, 2
"""


class _ForeignKey(NamedTuple):
    child: str
    parent: str
    columns: Sequence[str]
    referenced: Sequence[str]


class Starter(NamedTuple):
    files: dict[str, str]
    first_feed: str | None
    """The name of the first component that has a feed."""


async def starter_for(database: Database, tables: Iterable[TrackedTable]) -> Starter:
    """Properties are listed by name, so that a column added later is not served by accident."""
    shapes = {table.name: Shape(Entity(table=table.name), table) for table in tables}
    async with database.connection() as connection:
        keys = [_ForeignKey(*row) for row in await connection.fetch(_FOREIGN_KEYS, list(shapes))]
    components = dict(zip(shapes, _component_names(shapes), strict=True))
    relations = _relations_of(keys, shapes, components)
    sections = (
        _ENTITY.format(
            name=_scalar(components[table]),
            table=_scalar(table),
            relations=_relations(relations[table]),
            computed=_computed(relations[table]),
        )
        + _feed(shape)
        for table, shape in shapes.items()
    )
    files = {"wakeline.yaml": _HEAD + "\n".join([*sections, _TAIL]), "operations.py": _OPERATIONS}
    served = (table for table, shape in shapes.items() if not _secrets(shape.table, shape.table.key))
    return Starter(files, next((components[table] for table in served), None))


def _feed(shape: Shape) -> str:
    if in_key := _secrets(shape.table, shape.table.key):
        return _NO_FEED.format(names=_listed(in_key))
    secrets = _secrets(shape.table, shape.properties)
    return _FEED.format(
        role=STARTER_ROLE,
        left_out=_LEFT_OUT.format(names=_listed(secrets)) if secrets else "",
        output=_listed(name for name in shape.properties if name not in secrets),
    )


def _secrets(table: TrackedTable, names: Iterable[str]) -> list[str]:
    def suggests_one(name: str) -> bool:
        spelled = f"{table.table_name}_{name}" if name.lower() in _OF_ITS_TABLE else name
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", spelled).lower()
        return bool(_SECRET.search(words)) and not words.endswith("_id")

    return list(filter(suggests_one, names))


def _component_names(tables: Iterable[str]) -> list[str]:
    """A distinct name for each table, which is also the first segment of its path."""
    names = [_EXAMPLES]
    for table in tables:
        words = re.findall(r"\w+", table.removeprefix("public.").lower(), re.ASCII)
        name = stem = "-".join(words).lstrip("_") or "table"
        number = 1
        while name in names:
            number += 1
            name = f"{stem}-{number}"
        names.append(name)
    return names[1:]


def _relations_of(
    keys: Iterable[_ForeignKey], shapes: Mapping[str, Shape], components: Mapping[str, str]
) -> dict[str, dict[str, Relation]]:
    """One each way for every foreign key. By table, as `shapes` and `components` are."""
    relations: dict[str, dict[str, Relation]] = {table: {} for table in shapes}

    def add(table: str, relation: Relation, *names: str) -> None:
        words = [re.sub(r"\W", "_", name) for name in names]
        numbered = (f"{words[-1]}_{number}" for number in count(2))
        taken = {"", *shapes[table].properties, *relations[table]}
        name = next(each for some in (words, numbered) for each in some if each not in taken)
        relations[table][name] = relation

    usable = [
        key
        for key in keys
        if _can_relate(shapes[key.child], key.columns) and _can_relate(shapes[key.parent], key.referenced)
    ]
    for child, parent, columns, referenced in usable:
        role = re.sub(r"(?i:_id)$|(?<=[a-z])I[dD]$", "", columns[-1])
        one = Relation(one=components[parent], by=dict(zip(columns, referenced, strict=True)))
        many = Relation(many=components[child], by=dict(zip(referenced, columns, strict=True)))
        alone = child != parent and sum(key[:2] == (child, parent) for key in usable) == 1
        add(child, one, role, *[components[parent]] * alone, f"{role}_row")
        add(parent, many, *[components[child]] * alone, f"{components[child]}_by_{role}")
    return relations


def _can_relate(shape: Shape, names: Sequence[str]) -> bool:
    """An excluded column cannot."""
    return set(names) <= {each.name for each in shape.table.columns if each.kind not in ("json", "array")}


def _relations(relations: Mapping[str, Relation]) -> str:
    lines = ["      relations:           # To nest one, add RELATION.PROPERTY to io:output.\n"]
    for name, relation in relations.items():
        far = f"one: {_scalar(relation.one)}" if relation.one else f"many: {_scalar(relation.many or '')}"
        by = ", ".join(f"{_scalar(near)}: {_scalar(far)}" for near, far in relation.by.items())
        lines.append(f"        {_scalar(name)}: {{ {far}, by: {{ {by} }} }}\n")
    return "".join(lines) if relations else ""


def _computed(relations: Mapping[str, Relation]) -> str:
    """Examples, as a comment."""
    examples = ["NAME: quantity * price    # A formula in SQL, over this table's columns."]
    if one := next((name for name, relation in relations.items() if relation.one), None):
        examples.append(f"NAME: {{ from: {_scalar(f'{one}.PROPERTY')} }}")
    if many := next((name for name, relation in relations.items() if relation.many), None):
        examples.append(
            f"{_scalar(f'{many}_count')}: {{ count: {_scalar(many)} }}    # Or sum, min, max, avg."
        )
    return _COMPUTED + "".join(f"      #   {each}\n" for each in examples)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(_scalar, names))


def _scalar(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in quoted)
