"""Where Litestar's router needs help to match a path as the manifest means it.

It decodes a path before it splits it, so it would miss an id that holds a slash. And it never goes back
on a word that it matched, so `/of/:tenant` would hide `/:id` from the id `of`.
"""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, TypeAlias
from urllib.parse import unquote, unquote_to_bytes

from wakeline.http.litestar_internals import handler_opt
from wakeline.protocol import InvalidInput, NotFound

Pattern: TypeAlias = tuple[str | None, ...]
"""The segments of a path, with `None` for each variable."""

# The keys of our handlers' `opt`. The handler for a path's other methods has those that it allows.
NAME, PREFIX, ALLOW = "wakeline_route", "wakeline_prefix", "wakeline_allow"

NOTHING_HERE = "There is nothing at this path."


def spellings(patterns: Collection[Pattern]) -> dict[Pattern, list[Pattern]]:
    """What each pattern must also be registered as: itself, with a neighbour's word for a variable."""
    known = set(patterns)
    while True:
        words: dict[Pattern, set[str | None]] = {}
        for pattern in (each for each in known if None in each):
            for n, word in enumerate(pattern):
                words.setdefault(pattern[:n], set()).add(word)
        spelled = {
            (*pattern[:n], word, *pattern[n + 1 :])
            for pattern in known
            for n, part in enumerate(pattern)
            if part is None
            for word in words[pattern[:n]]
        }
        if spelled <= known:
            break
        known |= spelled
    found: dict[Pattern, list[Pattern]] = {pattern: [] for pattern in patterns}
    words_first = sorted(patterns, key=lambda pattern: [part is None for part in pattern])
    for spelling in known - found.keys():
        found[next(pattern for pattern in words_first if _fits(pattern, spelling))].append(spelling)
    return found


@lru_cache(maxsize=1024)
def values_in(raw_path: bytes, pattern: Pattern) -> tuple[str, ...]:
    """Of the pattern's variables. They are counted from the end, since a host puts its own path in front."""
    parts = tuple(segments_of(raw_path)[-len(pattern) :])
    if not (all(parts) and _fits(pattern, parts)):
        raise NotFound(NOTHING_HERE)
    return tuple(part for word, part in zip(pattern, parts, strict=True) if word is None)


def segments_of(raw_path: bytes) -> list[str]:
    try:
        parts = [unquote_to_bytes(part).decode() for part in raw_path.removesuffix(b"/").split(b"/")[1:]]
    except UnicodeDecodeError:
        raise InvalidInput("The path must be UTF-8, percent-encoded.") from None
    if b"%00" in raw_path:
        raise InvalidInput("The path may not hold a NUL character.")
    return parts


def raw_path_of(scope: Mapping[str, Any]) -> bytes:
    raw_path: bytes = scope["raw_path"]
    return raw_path.partition(b"?")[0]  # Litestar's TestClient leaves the query on it.


def routable_path(scope: Mapping[str, Any]) -> str:
    """The path decoded, but for the slashes inside its segments."""
    return "/".join(unquote(part).replace("/", "%2F") for part in raw_path_of(scope).split(b"/"))


def opt_at(scope: Mapping[str, Any], method: str) -> Mapping[str, Any]:
    """The `opt` of the handler that Litestar has for the routable path. It is empty where there is none."""
    path = routable_path(scope).removeprefix(scope.get("root_path", ""))
    return handler_opt(scope["litestar_app"], method, path)


def _fits(pattern: Pattern, parts: Pattern) -> bool:
    return len(pattern) == len(parts) and all(
        word in (None, part) for word, part in zip(pattern, parts, strict=True)
    )
