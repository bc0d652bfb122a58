"""A request's query, checked against what the route declares."""

import re
from collections.abc import Mapping

from msgspec import Struct

from wakeline.feeds.messages import LimitRange
from wakeline.protocol import InvalidInput, Limits

_KNOWN = frozenset(("criteria", "sort", "limit", "token", "stop", "wait"))
_LARGEST_LIMIT = 10**12 - 1
_WHOLE = re.compile(r"\d{1,12}", re.ASCII)
_SECONDS = re.compile(r"\d{1,12}(\.\d{1,20})?", re.ASCII)


class Parameters(Struct, frozen=True):
    criteria: str
    sort: str
    limit: int | None
    token: str | None
    stop: bool
    wait: float


def read_parameters(query: Mapping[str, str], limit: LimitRange | None, limits: Limits) -> Parameters:
    if not _KNOWN.issuperset(query):
        name = min(query.keys() - _KNOWN)
        reason = "A feed is paged by token" if name == "omit" else f"A feed takes {', '.join(sorted(_KNOWN))}"
        raise InvalidInput(
            f"The parameter {name[:100]!r} is refused. {reason}.", details={"parameter": name[:100]}
        )
    return Parameters(
        query.get("criteria", ""),
        query.get("sort", ""),
        _limit(query.get("limit"), limit),
        query.get("token"),
        query.get("stop", "false") != "false",
        _wait(query["wait"], limits.max_wait_seconds) if "wait" in query else 0,
    )


def _limit(text: str | None, declared: LimitRange | None) -> int | None:
    if text is None:
        return declared.value if declared else None
    least, most = (declared.least, declared.most) if declared else (1, _LARGEST_LIMIT)
    if not _WHOLE.fullmatch(text) or not least <= int(text) <= most:
        raise InvalidInput(
            f"limit must be a whole number from {least} to {most}.", details={"parameter": "limit"}
        )
    return int(text)


def _wait(text: str, most: float) -> float:
    if not _SECONDS.fullmatch(text) or float(text) > most:
        raise InvalidInput(
            f"wait must be from 0 to {most:g} seconds, the limit WAKELINE_MAX_WAIT_SECONDS.",
            details={"parameter": "wait"},
        )
    return float(text)
