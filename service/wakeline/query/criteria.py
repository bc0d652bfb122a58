"""Criteria and `sort` as values, and how they are read from text. Nothing here knows a table."""

import re
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

from lark import Lark, Token, Transformer, UnexpectedInput
from msgspec import Struct

from wakeline.protocol import InvalidInput, Limits

Operator: TypeAlias = Literal["in", "out", "lt", "le", "gt", "ge", "contains", "search"]
"""`search` is `contains` over the text of any value. Only the parameter of that name gives it."""

Order: TypeAlias = tuple[tuple[str, bool], ...]
"""Properties, each with whether it descends. The last is always `id`."""

WINDOW_ORDERS: tuple[Order, ...] = (
    (("id", False),),
    (("id", True),),
    (("CREATED", False), ("id", False)),
    (("CREATED", True), ("id", True)),
)
"""Those that a token can continue. It stores the index, so none may move."""

_MOST_WORDS = 16


class Comparison(Struct, frozen=True):
    """`==` is `in` with one value and `!=` is `out`. A value of `None` is NULL."""

    property: str
    operator: Operator
    values: tuple[str | None, ...]


class AllOf(Struct, frozen=True):
    terms: "tuple[Criteria, ...]"


class AnyOf(Struct, frozen=True):
    terms: "tuple[Criteria, ...]"


Criteria: TypeAlias = Comparison | AllOf | AnyOf

EVERYTHING = AllOf(())


def equals(property: str, value: str) -> Comparison:
    return Comparison(property, "in", (value,))


def all_of(*criteria: Criteria) -> AllOf:
    return AllOf(
        tuple(term for each in criteria for term in (each.terms if isinstance(each, AllOf) else (each,)))
    )


def comparisons_of(criteria: Criteria) -> Iterator[Comparison]:
    if isinstance(criteria, Comparison):
        yield criteria
    else:
        for term in criteria.terms:
            yield from comparisons_of(term)


def required_of(criteria: Criteria) -> Iterator[Comparison]:
    """The comparisons that hold for whatever matches."""
    if isinstance(criteria, Comparison):
        yield criteria
    elif isinstance(criteria, AllOf) or len(criteria.terms) == 1:
        for term in criteria.terms:
            yield from required_of(term)


def properties_of(criteria: Criteria) -> set[str]:
    return {comparison.property for comparison in comparisons_of(criteria)}


_GRAMMAR = r"""
    ?any_of: all_of ("," all_of)*
    ?all_of: _term (";" _term)*
    _term: comparison | "(" any_of ")"
    comparison: _text OPERATOR (_text | list)
    list: "(" _text ("," _text)* ")"
    _text: BARE | QUOTED

    OPERATOR: /=[a-z]*=|!=|[<>]=?/
    BARE: /[^\s"'();,=!<>]+/
    QUOTED: /"(\\.|[^"\\])*"|'(\\.|[^'\\])*'/s
    %ignore /\s+/
"""

_OPERATORS: dict[str, Operator] = {
    "==": "in",
    "!=": "out",
    "<": "lt",
    "<=": "le",
    ">": "gt",
    ">=": "ge",
    "=in=": "in",
    "=out=": "out",
    "=lt=": "lt",
    "=le=": "le",
    "=gt=": "gt",
    "=ge=": "ge",
    "=contains=": "contains",
}


class _Builder(Transformer[Token, Criteria]):
    def any_of(self, terms: list[Criteria]) -> Criteria:
        return AnyOf(tuple(terms))

    def all_of(self, terms: list[Criteria]) -> Criteria:
        return AllOf(tuple(terms))

    def comparison(self, pieces: list[Any]) -> Criteria:
        name, sign, argument = pieces
        if sign not in _OPERATORS:
            raise InvalidInput(f"The criteria use {sign}. The operators are {' '.join(_OPERATORS)}.")
        if not isinstance(argument, Token) and sign not in ("=in=", "=out="):
            raise InvalidInput(
                f"In the criteria, {name}{sign} takes one value. For a list, use =in= or =out=."
            )
        tokens = [argument] if isinstance(argument, Token) else argument.children
        values = tuple(None if token == "null" else _unquoted(token) for token in tokens)
        if None in values and _OPERATORS[sign] not in ("in", "out"):
            raise InvalidInput(f"In the criteria, {name}{sign}null has no meaning. Use == or != with null.")
        return Comparison(_unquoted(name), _OPERATORS[sign], values)


_parser = Lark(_GRAMMAR, start="any_of", parser="lalr", lexer="basic", transformer=_Builder())


def parse_criteria(text: str, limits: Limits) -> Criteria:
    if len(text.encode(errors="replace")) > limits.max_criteria_bytes:
        raise InvalidInput(
            f"The criteria are longer than the limit of {limits.max_criteria_bytes} bytes "
            "(WAKELINE_MAX_CRITERIA_BYTES)."
        )
    if not text.strip():
        return EVERYTHING
    try:
        _check_depth(text, limits.max_criteria_depth)
        criteria: Criteria = _parser.parse(text)  # type: ignore[assignment]
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", None) == "$END"
        start = error.pos_in_stream or 0
        place = "end too soon" if ended else f"cannot be read from {text[start : start + 20]!r}"
        raise InvalidInput(
            f"The criteria {place}. Write them like status==open;total>100, "
            "and quote a value that holds a space or one of ();,=!<>."
        ) from None
    return criteria


def _check_depth(text: str, max_depth: int) -> None:
    depth = 0
    for token in _parser.lex(text):
        depth += (token == "(") - (token == ")")
        if depth > max_depth:
            raise InvalidInput(
                f"The criteria are nested deeper than the limit of {max_depth} (WAKELINE_MAX_CRITERIA_DEPTH)."
            )


def _unquoted(token: Token) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1], flags=re.DOTALL) if token.type == "QUOTED" else str(token)


def parse_order(text: str) -> Order:
    order: dict[str, bool] = {}
    for term in filter(None, map(str.strip, re.split("[;,]", text))):
        name, _, direction = term.partition(":")
        if direction.lower() not in ("", "asc", "desc") or name in order:
            raise wrong_parameter(
                "sort", f"sort has {term[:100]!r}. Name each property once, as name, name:asc or name:desc."
            )
        order[name] = direction.lower() == "desc"
        if name == "id":
            break
    order.setdefault("id", next(reversed(order.values()), False))
    return tuple(order.items())


def parse_search(text: str, limits: Limits) -> tuple[str, ...]:
    """Its words, each once and sorted. No character but white space has a meaning."""
    words = sorted(set(text.split()))
    if len(text.encode(errors="replace")) > limits.max_criteria_bytes:
        problem = f"is longer than {limits.max_criteria_bytes} bytes, the limit WAKELINE_MAX_CRITERIA_BYTES"
    elif "\0" in text:
        problem = "holds a NUL character, which no value does"
    elif len(words) > _MOST_WORDS:
        problem = f"has {len(words)} words, and the limit is {_MOST_WORDS}"
    else:
        return tuple(words)
    raise wrong_parameter("search", f"search {problem}.")


def wrong_parameter(name: str, message: str) -> InvalidInput:
    return InvalidInput(message, details={"parameter": name})
