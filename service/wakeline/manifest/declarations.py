"""The manifest as it is written, in YAML or in Python. A field's `name` is its key in YAML."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct, field

from wakeline.auth import Rules
from wakeline.protocol import SetupError
from wakeline.query import Entity


class QueryLimit(Struct, frozen=True, kw_only=True):
    """How many parts a reply carries: `value` unless the client asks, and then within `range`."""

    value: int
    range: tuple[int, int] | None = None


class Query(Struct, frozen=True, kw_only=True):
    criteria: str = ""
    selectors: list[str] | None = None
    search: list[str] = []
    sort: str | None = None
    limit: QueryLimit | None = None
    skip_unchanged: bool = False
    group: list[str] | None = None
    totals: dict[str, str | dict[str, str]] = {}
    """Each is "count", or a function with a property, such as {"sum": "total"}."""


class MapStream(Struct, frozen=True, kw_only=True):
    """Hands the request's body to an operation, unparsed."""

    property: str
    accept: list[str] | None = None
    produces: list[str] | None = None
    limit: int | str | None = None


class Method(Rules, frozen=True, kw_only=True):
    """What one HTTP method does at one path."""

    endpoint: str | None = None
    query: Query | None = None
    input: list[str] | None = field(default=None, name="io:input")
    output: list[str] | bool = field(default=False, name="io:output")
    framing: str | None = field(default=None, name="io:framing")
    currency: str | None = field(default=None, name="io:currency")
    segments: dict[str, str] = field(default={}, name="map:segments")
    claims: dict[str, str] = field(default={}, name="map:claims")
    instance: str | None = field(default=None, name="map:instance")
    stream: str | MapStream | None = field(default=None, name="map:stream")
    compose: Any = field(default=UNSET, name="flow:compose")
    fetch: str | None = field(default=None, name="flow:fetch")
    redirects: list[str] = field(default=[], name="flow:redirects")
    cache_seconds: int | None = field(default=None, name="cache:seconds")


class Node(Rules, frozen=True, kw_only=True):
    """A path. Its rules hold for its methods and for the paths below it.

    In YAML, the keys of `paths` stand beside the node's other keys.
    """

    get: Method | None = field(default=None, name="GET")
    post: Method | None = field(default=None, name="POST")
    put: Method | None = field(default=None, name="PUT")
    patch: Method | None = field(default=None, name="PATCH")
    delete: Method | None = field(default=None, name="DELETE")
    paths: "dict[str, Node]" = field(default={})


class Inherited(Struct, frozen=True, kw_only=True):
    """What an inherited operation asks of every call, by a route or by another operation."""

    roles: list[str] = []
    approval: bool = False


class Component(Struct, frozen=True, kw_only=True):
    entity: Entity | None = None
    operations: Any = None
    """A file beside the manifest or the name of a module. In Python, also a module."""
    inherited: dict[str, Inherited] = {}
    exposition: dict[str, Node] = {}


class Manifest(Struct, frozen=True, kw_only=True):
    """In YAML, each service, middleware and function is named as `file.py:name`."""

    components: dict[str, Component]
    pages: str | None = None
    services: dict[str, Any] = {}
    middleware: list[Any] = []
    approval: Any = None
    authenticate: Any = None
    """A function from the request to an `Identity` or `None`, used in place of JSON Web Tokens."""
    directory: Path = Path()
    """Where the files that the manifest names are. For a manifest in YAML, the folder that holds it."""


def mistake(key: str, remedy: str) -> SetupError:
    return SetupError(f"{key}: {remedy}")


def choices(written: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, or else all of them."""
    spellings = {name.lower(): name for name in known}
    suffixed = [name for name in spellings if name.endswith(":" + written.lower())]
    if near := suffixed or get_close_matches(written.lower(), spellings, n=1):
        return f"Did you mean {spellings[near[0]]}?"
    return f"Choose from: {', '.join(spellings.values())}." if spellings else "There are none here."
