"""Telling whether the rows that a client saw are still the ones that its ids name.

After a restore, a sequence gives its last numbers again, to other rows. A write that was queued with such
an id would land on the wrong one. So a feed gives its client a *history*: the seal that it was read at, and
the time. While the database has that seal, all is well. If it has not, a row is still the one that was seen
only if it was inserted before that time, since whatever was inserted after the restore is younger.
"""

import hmac
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wakeline.changelog.changelog import Changelog
from wakeline.changelog.heads import Head
from wakeline.protocol import InvalidInput

_MISSING = """
    select asked.place, format('%I.%I', t.schema_name, t.table_name) as name, t.tracked_at,
        array(select secret from wakeline.keys) as secrets
    from unnest($1::integer[], $2::bigint[], $3::bigint[]) with ordinality asked(id, at, stamp, place)
        join wakeline.tables t using (id)
    where wakeline.stamp_at(asked.id, asked.at) is distinct from asked.stamp
"""
# Pruning takes seals too. It keeps each entity's last change, so a row that is merely old passes.
_REPLACED = """
    select asked.id from unnest($2::text[]) asked(id)
    where coalesce((
        select bool_or(case
            when at > to_timestamp($3) then exists_now and (version = 1 or not existed)
            else is_last and not exists_now
        end is true)
        from (
            select at, version, image is not null as exists_now,
                lag(image is not null) over versions as existed,
                lead(version) over versions is null as is_last
            from wakeline.changes where entity = wakeline.entity_of($1, asked.id)
            window versions as (order by version)
        ) versions
    ), true)
"""


class _History(NamedTuple):
    table: int
    position: int
    stamp: int
    milliseconds: int

    def signed(self, secret: bytes) -> str:
        """Else anybody could ask which ids any table has been given."""
        text = ".".join(map(str, self))
        return f"{text}.{hmac.digest(secret, f'history {text}'.encode(), 'sha256')[:12].hex()}"


def history_of(head: Head) -> str:
    seen = _History(head.table.id, head.seal.position, head.seal.stamp, time.time_ns() // 1_000_000 + 1)
    return seen.signed(head.keys[-1].secret)


async def replaced_ids(changelog: Changelog, seen: Mapping[str, Sequence[str]]) -> list[str]:
    """Of the ids that were seen in each history, those that may now name another row, or none."""
    texts, histories = list(seen), list(map(_parsed, seen))
    async with changelog.database.autocommit() as connection:
        missing = await connection.fetch(_MISSING, *list(zip(*histories, strict=True))[:3])
    replaced: list[str] = []
    for place, name, tracked_at, secrets in missing:
        text, history = texts[place - 1], histories[place - 1]
        seconds = history.milliseconds / 1000
        if not any(hmac.compare_digest(history.signed(each).encode(), text.encode()) for each in secrets):
            replaced += seen[text]  # The key that signed it is gone too, so nothing can be told.
        elif tracked_at.timestamp() < seconds:
            await changelog.cut([name])
            async with changelog.database.autocommit() as connection:
                rows = await connection.fetch(_REPLACED, history.table, seen[text], seconds)
            replaced += (id for (id,) in rows)
    return replaced


def _parsed(text: str) -> _History:
    try:
        history = _History(*map(int, text.split(".")[:-1]))
        if abs(history.table) < 2**31 and all(-(2**63) <= number < 2**63 for number in history):
            return history
    except (ValueError, TypeError):
        pass
    raise InvalidInput("Each key of seen must be the history from a feed's heading.")
