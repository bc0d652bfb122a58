"""What the manifest says of an entity, and of the part of it that one route selects and shows."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from msgspec import Struct, field, to_builtins

from wakeline.protocol import InvalidInput, SetupError

RESERVED = ("id", "VERSION", "CREATED", "UPDATED")


class Relation(Struct, frozen=True, kw_only=True):
    """Either `one` or `many` names the component at the far side."""

    one: str | None = None
    many: str | None = None
    by: dict[str, str]
    """This table's columns, each with that table's."""
    criteria: str = ""


class Computed(Struct, frozen=True, kw_only=True):
    """A lookup or a rollup. Exactly one field holds the dotted name that it reads."""

    from_: str | None = field(default=None, name="from")
    count: str | None = None
    sum: str | None = None
    min: str | None = None
    max: str | None = None
    avg: str | None = None


def functions_of(computed: Computed) -> dict[str, str]:
    """The keys that are given, as in YAML, each with its name."""
    return {key: name for key, name in to_builtins(computed).items() if name is not None}


class Entity(Struct, frozen=True, kw_only=True):
    """The table behind a component, named as in SQL, and the columns behind CREATED and UPDATED."""

    table: str
    created: str | None = None
    updated: str | None = None
    properties: dict[str, str] = {}
    """Each with the column that is served under its name."""
    relations: dict[str, Relation] = {}
    computed: dict[str, str | Computed] = {}
    """A text is a formula in SQL."""

    def __hash__(self) -> int:
        return hash(self.table)


class QueryDeclaration(Struct, frozen=True, kw_only=True):
    """The names that one route uses, as the manifest writes them."""

    entity: Entity
    entities: Mapping[str, Entity] = {}
    """Those that relations can lead to, by component."""
    output: tuple[str, ...] | None = None
    """`None` is every stored property."""
    criteria: str = ""
    selectors: tuple[str, ...] | None = None
    """`None` is the output."""
    search: tuple[str, ...] = ()
    sort: str | None = None
    variables: tuple[str, ...] = ()
    """The properties that the path or a claim selects by."""
    skip_unchanged: bool = False

    def output_by_key(self) -> dict[str, tuple[str, ...]]:
        """Under the manifest's keys, for messages."""
        return {"io:output": self.output or ()}

    @property
    def shows_entities(self) -> bool:
        """False for totals, whose clients must learn nothing about a single entity."""
        return True


@contextmanager
def manifest_key(key: str) -> Iterator[None]:
    """What would be a client's bad input is a mistake in the manifest, under this key."""
    try:
        yield
    except InvalidInput as error:
        raise SetupError(f"{key}: {error}") from None
