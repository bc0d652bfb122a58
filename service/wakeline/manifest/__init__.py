"""What a service offers, as its operator declares it."""

from wakeline.manifest.declarations import (
    Component,
    Inherited,
    Manifest,
    MapStream,
    Method,
    Node,
    Query,
    QueryLimit,
    choices,
    mistake,
)
from wakeline.manifest.flattening import routes_of
from wakeline.manifest.reading import load_manifest
from wakeline.manifest.references import Code
from wakeline.manifest.routes import Route, UploadRule
from wakeline.manifest.starter import STARTER_ROLE, starter_for

__all__ = [
    "STARTER_ROLE",
    "Code",
    "Component",
    "Inherited",
    "Manifest",
    "MapStream",
    "Method",
    "Node",
    "Query",
    "QueryLimit",
    "Route",
    "UploadRule",
    "choices",
    "load_manifest",
    "mistake",
    "routes_of",
    "starter_for",
]
