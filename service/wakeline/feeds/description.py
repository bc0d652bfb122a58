"""What a feed's entries hold, for a client that keeps them in typed columns."""

from collections.abc import Sequence

from wakeline.changelog import Kind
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
