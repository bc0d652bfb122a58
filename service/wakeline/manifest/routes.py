"""One method at one path, with everything that it inherits and in one form."""

from collections.abc import Mapping
from typing import Any

from msgspec import UNSET, Struct

from wakeline.auth import Access, Identity, claim_of
from wakeline.manifest.declarations import Query, mistake
from wakeline.protocol import SetupError
from wakeline.query import Entity


def claim_variable(claim: str) -> str:
    """A name that no variable of a path can have."""
    return f"claim:{claim}"


class UploadRule(Struct, frozen=True, kw_only=True):
    """What `map:stream` says, in its short form or its long one."""

    property: str
    accept: tuple[str, ...] = ()
    """Empty where any type is taken."""
    produces: tuple[str, ...] = ()
    """Empty where the route answers values."""
    max_bytes: int | None = None


class Route(Struct, frozen=True, kw_only=True, eq=False):
    key: str
    """Where the manifest declares it."""
    component: str
    entity: Entity | None
    entities: Mapping[str, Entity]
    """Those of the whole manifest, by component, for relations to lead to."""
    method: str
    path: str
    variables: tuple[str, ...]
    access: Access
    endpoint: str
    """The operation's name within the component; with `fetch`, its full name."""
    fetch: bool
    redirects: tuple[str, ...]
    input: tuple[str, ...] | None
    output: tuple[str, ...] | bool
    framing: str | None
    """The media type for a caller that accepts any."""
    currency: str | None
    """That of the amounts in an imported sheet."""
    query: Query
    inputs: Mapping[str, str]
    """The variable behind each property that the path or a claim gives."""
    scope: Mapping[str, str]
    """Those of `inputs` that are also criteria."""
    claims: Mapping[str, str]
    """The claim behind each property of `scope` that the path does not give."""
    instance: str | None
    upload: UploadRule | None
    compose: Any
    """As written, or `msgspec.UNSET`."""
    cache_seconds: int | None

    @property
    def name(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def segments(self) -> tuple[str | None, ...]:
        """The path, with `None` for each variable."""
        return tuple(None if part.startswith(":") else part for part in self.path.split("/")[1:])

    @property
    def status(self) -> int:
        """Of a reply that succeeds and has a body."""
        return 201 if self.method == "POST" else 200

    def claim_variables(self, identity: Identity | None) -> dict[str, str]:
        """What `map:claims` adds to the path's variables. Raises `Forbidden` where a claim is missing."""
        return {claim_variable(claim): claim_of(identity, claim) for claim in self.claims.values()}

    def mistake(self, key: str, remedy: str) -> SetupError:
        return mistake(f"{self.key}.{key}" if key else self.key, remedy)

    def refuse(self, *keys: str, beside: str) -> None:
        """Raises a mistake where the route has one of the keys."""
        written = {
            "io:input": self.input is not None,
            "io:framing": self.framing is not None,
            "query.skip_unchanged": self.query.skip_unchanged,
            "query.limit": self.query.limit is not None,
            "query.selectors": self.query.selectors is not None,
            "query.search": bool(self.query.search),
            "query.sort": self.query.sort is not None,
            "map:stream": self.upload is not None,
            "map:stream.produces": self.upload is not None and bool(self.upload.produces),
            "map:instance": self.instance is not None,
            "flow:compose": self.compose is not UNSET,
        }
        for key in keys:
            if written[key]:
                raise self.mistake(key, f"it does not apply to {beside}. Remove it.")
