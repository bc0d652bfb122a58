"""The files of a new project."""

import json
import re
from collections.abc import Iterable, Mapping

from wakeline.manifest.foreign_keys import ForeignKey, relations_of
from wakeline.query import Relation, Shape

STARTER_ROLE = "reader"

_EXAMPLES = "examples"
_PLAIN = re.compile(r"(?!(null|true|false)\Z)[a-z_][\w.-]*", re.ASCII | re.IGNORECASE)

_HEAD = """\
# After a change, run: wakeline check wakeline.yaml
components:
"""

_FEED = """\
  {name}:
    entity:
      table: {table}
      # created: COLUMN    # The timestamp behind CREATED, to read newest first.
{relations}    exposition:
      /feed:
        auth:role: {role}
        GET:
          endpoint: stream
          io:output: [{output}]
          query:
            limit: {{ value: 1000, range: [1, 10000] }}

"""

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


def starter_files(shapes: Mapping[str, Shape], keys: Iterable[ForeignKey]) -> dict[str, str]:
    """Properties are listed by name, so that a column added later is not served by accident."""
    components = dict(zip(shapes, component_names(shapes), strict=True))
    relations = relations_of(keys, shapes, components)
    feeds = (
        _FEED.format(
            name=_scalar(components[table]),
            table=_scalar(table),
            relations=_relations(relations[table]),
            role=STARTER_ROLE,
            output=", ".join(map(_scalar, shape.properties)),
        )
        for table, shape in shapes.items()
    )
    return {"wakeline.yaml": _HEAD + "".join(feeds) + _TAIL, "operations.py": _OPERATIONS}


def component_names(tables: Iterable[str]) -> list[str]:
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


def _relations(relations: Mapping[str, Relation]) -> str:
    lines = ["      relations:           # To nest one, add RELATION.PROPERTY to io:output.\n"]
    for name, relation in relations.items():
        far = f"one: {_scalar(relation.one)}" if relation.one else f"many: {_scalar(relation.many or '')}"
        by = ", ".join(f"{_scalar(near)}: {_scalar(far)}" for near, far in relation.by.items())
        lines.append(f"        {_scalar(name)}: {{ {far}, by: {{ {by} }} }}\n")
    return "".join(lines) if relations else ""


def _scalar(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in quoted)
