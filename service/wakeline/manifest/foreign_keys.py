"""The relations that a new manifest declares: one each way for every foreign key between its tables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from wakeline.database import Database
from wakeline.query import Relation, Shape

_FOREIGN_KEYS = """
    select distinct child.name, parent.name, array_agg(near.attname::text order by place),
        array_agg(far.attname::text order by place)
    from pg_constraint c
        -- Older schemas declare their foreign keys on each partition.
        join unnest($1::text[]) child(name)
            on to_regclass(child.name) in (c.conrelid, pg_partition_root(c.conrelid))
        join unnest($1::text[]) parent(name) on to_regclass(parent.name) = c.confrelid
        cross join unnest(c.conkey, c.confkey) with ordinality pair(near, far, place)
        join pg_attribute near on (near.attrelid, near.attnum) = (c.conrelid, pair.near)
        join pg_attribute far on (far.attrelid, far.attnum) = (c.confrelid, pair.far)
    where c.contype = 'f'
    group by c.oid, 1, 2
    order by 1, 3, 2
"""


class ForeignKey(NamedTuple):
    child: str
    parent: str
    columns: Sequence[str]
    referenced: Sequence[str]


async def foreign_keys(database: Database, tables: Iterable[str]) -> list[ForeignKey]:
    async with database.connection() as connection:
        return [ForeignKey(*row) for row in await connection.fetch(_FOREIGN_KEYS, list(tables))]


def relations_of(
    keys: Iterable[ForeignKey], shapes: Mapping[str, Shape], components: Mapping[str, str]
) -> dict[str, dict[str, Relation]]:
    """By table, as `shapes` and `components` are."""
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
