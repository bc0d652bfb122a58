"""What a feed's entries hold, for a client that keeps them in typed columns and shows its writes in them."""

from collections.abc import Mapping, Sequence

from wakeline.changelog import Column, Kind
from wakeline.query import EntityNode


def describe_output(root: EntityNode, output: Sequence[str]) -> dict[str, object]:
    shape = root.shape
    properties: dict[str, Kind] = {}
    types: dict[str, str] = {}
    nested: dict[str, object] = {}
    for name, branch in root.nested(output).items():
        if branch:
            properties[name] = "json"
            joining = {"many": branch.node.many, "on": _joined_on(root, branch.node, output)}
            nested[name] = joining | describe_output(branch.node, branch.output)
        else:
            is_key = name == "id" and len(shape.key) == 1
            column = shape.key[0] if is_key else root.property(name).column
            properties[name], types[name] = column.kind, _type_of(column)
    shown = {shape.columns[name]: name for name in output if name in shape.columns}
    key = [shown[column] for column in shape.key] if shown.keys() >= set(shape.key) else []
    return {"properties": properties, "key": key, "types": types, "entity": root.component, "nested": nested}


def describe_groups(columns: Mapping[str, Column], root: EntityNode) -> dict[str, object]:
    """Of totals, whose entries have these columns."""
    properties: dict[str, Kind] = {"id": "text", "VERSION": "integer"}
    for name, column in columns.items():
        properties |= {name: column.kind} if root.is_own(name) else {name.partition(".")[0]: "json"}
    types = {name: _type_of(column) for name, column in columns.items() if root.is_own(name)}
    return {"properties": properties, "key": [], "types": types}


def _type_of(column: Column) -> str:
    """With its modifiers, as `numeric(10,2)`. A domain goes by the type beneath it, without any."""
    return column.declared_type if "(" in column.declared_type else column.type


def _joined_on(parent: EntityNode, child: EntityNode, output: Sequence[str]) -> Mapping[str, str]:
    """Each property of the related rows, with the parent's that it equals. It is empty if one has no name."""
    ours, theirs = ({c.name: name for name, c in node.shape.columns.items()} for node in (parent, child))
    if len(key := parent.shape.key) == 1 and ours.get(key[0].name) not in output:
        ours[key[0].name] = "id"
    if not all(mine.name in ours and other.name in theirs for mine, other in child.by):
        return {}
    return {theirs[other.name]: ours[mine.name] for mine, other in child.by}
