"""What a route declares of its feed, and a request's parameters, checked against that."""

import re
from collections.abc import Mapping, Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from wakeline.protocol import InvalidInput, Limits, SetupError
from wakeline.query import WINDOW_ORDERS, QueryDeclaration, parse_order, wrong_parameter

PARAMETERS = frozenset(
    ("criteria", "search", "sort", "limit", "token", "stop", "wait", "top", "offset", "count")
)
_FUNCTIONS = ("sum", "min", "max", "avg", "count")
_LARGEST = 10**12 - 1
_WHOLE = re.compile(r"\d{1,12}", re.ASCII)
_SECONDS = re.compile(r"\d{1,12}(\.\d{1,20})?", re.ASCII)


class LimitRange(Struct, frozen=True):
    value: int
    least: int
    most: int


class Total(Struct, frozen=True):
    name: str
    function: str
    of: str | None = None
    """A property. Without one, entities are counted."""


class Grouping(Struct, frozen=True):
    """What makes a feed's entries groups of entities."""

    group: tuple[str, ...]
    totals: tuple[Total, ...]

    @classmethod
    def of(cls, group: Sequence[str], totals: Mapping[str, str | Mapping[str, str]]) -> Self:
        """From the manifest's `query.group` and `query.totals`. Raises `SetupError`."""
        if "id" in group or "VERSION" in group:
            raise SetupError(
                "query.group: a group has an id and a VERSION of its own. Name other properties."
            )
        taken, checked = {"id", "VERSION", *(name.partition(".")[0] for name in group), *group}, []
        for name, written in totals.items():
            pairs = [(written, None)] if isinstance(written, str) else list(written.items())
            if len(pairs) != 1 or pairs[0][0] not in (_FUNCTIONS if pairs[0][1] else ("count",)):
                raise SetupError(
                    f"query.totals.{name}: write count, or one of {', '.join(_FUNCTIONS)} with a property, "
                    "as in { sum: total }."
                )
            if name in taken:
                raise SetupError(
                    f"query.totals.{name}: an entry has that property already. Rename the total."
                )
            checked.append(Total(name, *pairs[0]))
        return cls(tuple(dict.fromkeys(group)), tuple(checked))


class FeedDeclaration(QueryDeclaration, frozen=True, kw_only=True):
    name: str = "A feed"
    """As the operator knows it."""
    limit: LimitRange | None = None
    grouping: Grouping | None = None

    @property
    def shows_entities(self) -> bool:
        return self.grouping is None

    def grouped(self, grouping: Grouping) -> Self:
        """Its `output` is then what the groups are made of, so that a change to that is noticed."""
        read = dict.fromkeys([*grouping.group, *(each.of for each in grouping.totals if each.of)])
        selectors = grouping.group if self.selectors is None else self.selectors
        return replace(self, grouping=grouping, output=tuple(read), selectors=selectors)

    def output_by_key(self) -> dict[str, tuple[str, ...]]:
        if self.grouping is None:
            return super().output_by_key()
        totals = {f"query.totals.{each.name}": (each.of,) for each in self.grouping.totals if each.of}
        return {"query.group": self.grouping.group, **totals}


class FeedRequest(Struct, frozen=True):
    path: tuple[str, ...]
    """Its segments, as the client sent them."""
    variables: Mapping[str, str]
    parameters: Mapping[str, str]
    live: bool = False
    """The reply never ends: it goes on from each of its own tokens."""


class FeedQuery(Struct, frozen=True, kw_only=True, weakref=True, cache_hash=True):
    """A request whose parameters are checked, less its token and its wait."""

    path: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]
    criteria: str
    search: str
    sort: str
    is_unpageable: bool
    """No token can continue `sort`, so the first read is one reply."""
    limit: int | None
    checkpoints: bool
    """Whether pages before the last should have tokens too."""
    stop: bool
    top: int | None
    offset: int
    count: bool
    live: bool


def read_query(request: FeedRequest, declaration: FeedDeclaration, limits: Limits) -> FeedQuery:
    given = request.parameters
    if not PARAMETERS.issuperset(given):
        name = min(given.keys() - PARAMETERS)[:100]
        reason = (
            "A feed is paged by token, or by top and offset"
            if name == "omit"
            else f"A feed takes {', '.join(sorted(PARAMETERS))}"
        )
        raise wrong_parameter(name, f"The parameter {name!r} is refused. {reason}.")
    if declaration.grouping and (names := given.keys() & {"sort", "top", "offset", "count"}):
        raise wrong_parameter(
            min(names), f"Totals come whole, in the order of their groups. Remove {min(names)}."
        )
    top, sort, checkpoints = _top(given, limits.max_top), given.get("sort", ""), given.get("limit") == "all"
    limit = None if top is not None or checkpoints else _limit(given.get("limit"), declaration.limit)
    return FeedQuery(
        path=request.path,
        variables=tuple(request.variables.items()),
        criteria=given.get("criteria", ""),
        search=given.get("search", ""),
        sort=sort,
        is_unpageable=top is None and parse_order(sort) not in WINDOW_ORDERS,
        limit=None if declaration.grouping else limit,
        checkpoints=checkpoints,
        stop=_flag(given, "stop"),
        top=top,
        offset=_whole(given.get("offset", "0"), "offset", 0, _LARGEST),
        count=_flag(given, "count"),
        live=request.live,
    )


def read_wait(text: str | None, limits: Limits) -> float:
    if text is None:
        return 0
    most = limits.max_wait_seconds
    if not _SECONDS.fullmatch(text) or float(text) > most:
        raise wrong_parameter(
            "wait", f"wait must be from 0 to {most:g} seconds, the limit WAKELINE_MAX_WAIT_SECONDS."
        )
    return float(text)


def unpageable(query: FeedQuery) -> InvalidInput:
    pages = f"in pages of {query.limit}" if query.limit else "in pages"
    return wrong_parameter(
        "sort",
        f"This feed is being read {pages}, and for that sort takes only id or CREATED, which never change. "
        "Add top=N for a live list in this order, or send limit=all to read the whole collection in it.",
    )


def _limit(text: str | None, declared: LimitRange | None) -> int | None:
    if text is None:
        return declared.value if declared else None
    least, most = (declared.least, declared.most) if declared else (1, _LARGEST)
    return _whole(text, "limit", least, most, ", or all")


def _top(given: Mapping[str, str], most: int) -> int | None:
    if (text := given.get("top")) is None:
        if _flag(given, "count") or "offset" in given:
            name = "offset" if "offset" in given else "count"
            raise wrong_parameter(name, f"{name} belongs to a live list. Add top.")
        return None
    if "limit" in given or _flag(given, "stop"):
        name = "limit" if "limit" in given else "stop"
        raise wrong_parameter(name, f"With top, each reply holds the list's whole difference. Remove {name}.")
    least = 0 if _flag(given, "count") else 1
    return _whole(text, "top", least, most, ", the limit WAKELINE_MAX_TOP. With count=true it may be 0")


def _whole(text: str, parameter: str, least: int, most: int, more: str = "") -> int:
    if not _WHOLE.fullmatch(text) or not least <= int(text) <= most:
        raise wrong_parameter(parameter, f"{parameter} must be a whole number from {least} to {most}{more}.")
    return int(text)


def _flag(given: Mapping[str, str], name: str) -> bool:
    return given.get(name, "false") != "false"
