"""Wakeline keeps clients' copies of Postgres tables current over plain HTTP.

These names and those of `wakeline.client` are public. Each is imported when it is first used, so
that the client loads no server code.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "CancelToken",
    "Component",
    "Computed",
    "Context",
    "DuplicateKey",
    "Entity",
    "Executor",
    "Forbidden",
    "Identity",
    "Inherited",
    "InvalidInput",
    "Limits",
    "Manifest",
    "MapStream",
    "Method",
    "Node",
    "NotFound",
    "Query",
    "QueryLimit",
    "Refusal",
    "Rejection",
    "Relation",
    "Rules",
    "Settings",
    "SetupError",
    "StreamingInterfaceError",
    "StreamingModule",
    "Upload",
    "WakelinePlugin",
    "operation",
    "skip_wakeline_schema",
    "track_table",
    "untrack_table",
]

if TYPE_CHECKING:
    from wakeline.admin import skip_wakeline_schema, track_table, untrack_table
    from wakeline.app import Settings, WakelinePlugin
    from wakeline.auth import Identity, Rules
    from wakeline.calls import Executor
    from wakeline.manifest import Component, Inherited, Manifest, MapStream, Method, Node, Query, QueryLimit
    from wakeline.operations import (
        CancelToken,
        Context,
        StreamingInterfaceError,
        StreamingModule,
        Upload,
        operation,
    )
    from wakeline.protocol import (
        DuplicateKey,
        Forbidden,
        InvalidInput,
        Limits,
        NotFound,
        Refusal,
        Rejection,
        SetupError,
    )
    from wakeline.query import Computed, Entity, Relation
else:

    def __getattr__(name):
        if name in __all__:
            # From the lowest layer up, so that a name loads little more than it needs.
            for layer in ("protocol", "auth", "query", "admin", "operations", "manifest", "calls", "app"):
                package = import_module(f"wakeline.{layer}")
                if name in package.__all__:
                    return getattr(package, name)
        raise AttributeError(f"module 'wakeline' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
