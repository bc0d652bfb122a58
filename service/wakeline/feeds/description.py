"""What a feed's entries hold, for a client that keeps them in typed columns."""

from collections.abc import Mapping, Sequence

from wakeline.changelog import Column, Kind
from wakeline.query import TableNode


def describe_output(root: TableNode, output: Sequence[str]) -> dict[str, object]:
    shape = root.shape
    properties: dict[str, Kind] = {}
    for name in output:
        if name == "id":
            properties[name] = shape.key[0].kind if len(shape.key) == 1 else "text"
        elif root.is_own(name):
            properties[name] = root.property(name).column.kind
        else:  # It follows a relation.
            properties[name.partition(".")[0]] = "json"
    shown = {shape.columns[name]: name for name in output if name in shape.columns}
    key = [shown[column] for column in shape.key] if shown.keys() >= set(shape.key) else []
    return {"properties": properties, "key": key}


def describe_groups(columns: Mapping[str, Column], root: TableNode) -> dict[str, object]:
    """Of totals, whose entries have these columns."""
    properties: dict[str, Kind] = {"id": "text", "VERSION": "integer"}
    for name, column in columns.items():
        properties |= {name: column.kind} if root.is_own(name) else {name.partition(".")[0]: "json"}
    return {"properties": properties, "key": []}
