"""Reading criteria from RSQL."""

import re
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput

from wakeline.protocol import InvalidInput, Limits
from wakeline.query.criteria import EVERYTHING, AllOf, AnyOf, Comparison, Criteria, Operator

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
