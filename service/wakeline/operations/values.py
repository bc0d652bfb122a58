"""What an operation answers, in JSON's own types."""

from collections.abc import Mapping
from typing import Any

import msgspec


def plain(value: Any) -> Any:
    """Always a copy."""
    return msgspec.to_builtins(value, str_keys=True, enc_hook=_as_builtin)


def _as_builtin(value: Any) -> Any:
    if isinstance(value, Mapping):  # Such as a row from SQLAlchemy's `mappings()`, whose keys subclass `str`.
        return {str(name): item for name, item in value.items()}
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"An operation answered a {type(value).__name__}, which JSON cannot carry.")
