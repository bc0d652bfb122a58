"""The subset of JavaScript's expressions that a shape may hold. It has no calls, names or assignments."""

from functools import cache
from typing import Any

from lark import Lark, Tree, UnexpectedInput

Expression = Tree[Any]

MAX_DEPTH = 128

_GRAMMAR = r"""
?start: choice
?choice: logic | logic "?" choice ":" choice -> choose
?logic: either | fallback
fallback: (fallback | equality) "??" equality
?either: both | either "||" both
?both: equality | both "&&" equality
?equality: relation | equality EQUALITY relation -> binary
?relation: sum | relation RELATION sum -> binary
?sum: product | sum SIGN product -> binary
?product: power | product FACTOR power -> binary
?power: unary | chain POWER power -> binary
?unary: chain | (SIGN | NOT) unary -> prefix
?chain: atom (member | optional)*
member: "." NAME | "[" choice "]"
optional: _OPTIONAL (NAME | "[" choice "]")
?atom: "$" -> parts
     | (NUMBER | STRING | KEYWORD) -> literal
     | "Number" "(" choice ")" -> number
     | "[" (choice ("," choice)*)? "]" -> array
     | "{" (pair ("," pair)*)? "}" -> object
     | "(" choice ")"
pair: (NAME | STRING) ":" choice

EQUALITY.2: /[=!]==?/
RELATION: /[<>]=?/
SIGN: /\+(?!\+)|-(?!-)/
POWER.2: "**"
FACTOR: /[*\/%]/
NOT: "!"
_OPTIONAL.2: /\?\.(?![0-9])/
KEYWORD: /true|false|null/
NAME: /(?:[^\W\d]|\$)[\w$]*/
NUMBER: /((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?/
ESCAPE: /\\(u[0-9a-fA-F]{4}|[\\'"\/bfnrtv])/
STRING: "'" (/[^'\\\r\n]/ | ESCAPE)* "'" | "\"" (/[^"\\\r\n]/ | ESCAPE)* "\""
%ignore /[ \t\r\n]+/
"""


def parse(text: str) -> Expression:
    """Raises `ValueError`, whose message says where the text goes wrong."""
    try:
        expression = _parser().parse(text)
    except UnexpectedInput as error:
        if getattr(getattr(error, "token", None), "type", None) == "$END":
            raise ValueError("it ends too early") from None
        raise ValueError(f"it cannot go on with {text[error.pos_in_stream :][:20]!r}") from None
    level = [expression]
    for _ in range(MAX_DEPTH):
        if not (level := [child for node in level for child in node.children if isinstance(child, Tree)]):
            return expression
    raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH}")


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")
