"""Moving a sequence past the numbers that a caller gave, so that it does not hand them out again."""

from math import ceil

from wakeline.database.connecting import Connection

# Another session may draw numbers between our look and `setval`, which would then go back. So a short way is
# gone number by number. Nobody draws this many in that time.
_MOST_DRAWN = 10_000
_SEQUENCE = """
    select s.seqrelid::int8, s.seqincrement, case when s.seqincrement > 0 then s.seqmax else s.seqmin end,
        pg_sequence_last_value(s.seqrelid)
    from pg_attribute a
        left join pg_attrdef d on (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
        cross join lateral (
            select coalesce(
                substring(pg_get_expr(d.adbin, d.adrelid) from $$^nextval[(]'(.+)'::regclass[)]$$),
                case when a.attidentity <> '' then pg_get_serial_sequence($1, $2) end
            ) as name
        ) named
        join pg_sequence s on s.seqrelid = to_regclass(named.name)
    where a.attrelid = $1::text::regclass and a.attname = $2::text and not s.seqcycle
        and has_sequence_privilege(s.seqrelid, 'usage')
"""


async def move_sequence_past(
    connection: Connection, table: str, column: str, numbers: str, *values: object
) -> None:
    """`numbers` is a query for them, and takes `values`. A column with no sequence is left alone.

    A number in the far half of the sequence's range is passed over. The sequence will hardly get there, and
    one mistyped key must not use it up for every writer.
    """
    if not (found := await connection.fetchrow(_SEQUENCE, table, column)):
        return
    sequence, step, end, last = found
    direction = 1 if step > 0 else -1
    farthest = await connection.fetchval(
        f"select max(n) from (select n::numeric * {direction} from ({numbers}) given(n)) signed(n) "
        f"where n <= {abs(end) // 2}",
        *values,
    )
    if farthest is None or (last is not None and last * direction >= farthest):
        return
    last = await connection.fetchval("select nextval($1::int8)", sequence)
    steps = ceil((farthest - last * direction) / abs(step))
    if steps > _MOST_DRAWN:
        jump = "select setval($1::int8, $2) where has_sequence_privilege($1::int8::oid, 'update')"
        await connection.execute(jump, sequence, last + steps * step)
    elif steps > 0:
        await connection.execute(
            "select count(nextval($1::int8)) from generate_series(1, $2)", sequence, steps
        )
