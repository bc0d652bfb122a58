"""What a service offers, as its operator declares it."""

from wakeline.manifest.declarations import Component, Limit, Manifest, MapStream, Method, Node, Query
from wakeline.manifest.flattening import routes_of
from wakeline.manifest.mistakes import choices, mistake
from wakeline.manifest.reading import load_manifest
from wakeline.manifest.references import Code
from wakeline.manifest.routes import Route, StreamMapping

__all__ = [
    "Code",
    "Component",
    "Limit",
    "Manifest",
    "MapStream",
    "Method",
    "Node",
    "Query",
    "Route",
    "StreamMapping",
    "choices",
    "load_manifest",
    "mistake",
    "routes_of",
]
