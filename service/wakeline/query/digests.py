"""Values as a short digest. Tokens hold these, so how each value is hashed is a stored format."""

import hashlib

import msgspec

from wakeline.query.criteria import AllOf, AnyOf, Comparison


def digest(*values: object) -> bytes:
    """Takes criteria, scalars, and lists or tuples of those."""
    return hashlib.sha256(msgspec.msgpack.encode(_canonical(values))).digest()[:8]


def _canonical(value: object) -> object:
    match value:
        case None | int() | str() | bytes():
            return value
        case list() | tuple():
            return [_canonical(each) for each in value]
        case Comparison(name, operator, values):
            return {"type": "Comparison", "property": name, "operator": operator, "values": values}
        case AllOf(terms):
            return {"type": "AllOf", "terms": _canonical(terms)}
        case AnyOf(terms):
            return {"type": "AnyOf", "terms": _canonical(terms)}
    raise TypeError(f"A token cannot be bound to a {type(value).__name__}.")
