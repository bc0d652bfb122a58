"""A file of SQL, cut into statements where psql would cut it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wakeline.protocol import SetupError

_TOKEN = re.compile(
    r"""(?P<comment> --[^\n]* | /\* )
      | (?P<psql> \\[^\n]* )
      | [eE]'(?: [^'\\] | \\. | '' )*+' | '[^']*+' | "[^"]*+" | (?P<tag> \$(?:[^\W\d]\w*)?\$ ) .*? (?P=tag)
      | \w[\w$]* | \S""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_END_OF_ROWS = re.compile(r"^\\\.\r?$|\Z", re.MULTILINE)
_ROUTINE = re.compile(r"create (or replace )?(function|procedure) ")
_WITHOUT_EFFECT = re.compile(
    r"\\(set (ON_ERROR_\w+|ECHO\w*|VERBOSITY)|q?echo|warn|timing|pset|(un)?restrict)\b"
)
_NESTING = {"(": 1, ")": -1}
_NESTING_IN_A_ROUTINE = _NESTING | {"begin": 1, "case": 1, "end": -1}


class ScriptStatement(NamedTuple):
    line: int
    text: str
    code: str
    """For patterns to match: in lower case, with no comments, and with one space between tokens."""

    def matches(self, pattern: str) -> bool:
        return bool(re.match(rf"(?:{pattern})(?!\w)", self.code))


def statements_of(script: str) -> Iterator[ScriptStatement]:
    """The rows that follow a `COPY … FROM STDIN` are passed over."""
    tokens: list[str] = []
    start = position = depth = counted = 0
    line = 1
    while True:
        token = _TOKEN.search(script, position)
        if not token or (token[0] == ";" and depth <= 0):
            position = token.end() if token else len(script)
            if tokens:
                line, counted = line + script.count("\n", counted, start), start
                statement = ScriptStatement(line, script[start:position], " ".join(tokens))
                if statement.matches("copy .* from stdin") and (end := _END_OF_ROWS.search(script, position)):
                    position = end.end()
                yield statement
            if not token:
                return
            tokens, depth = [], 0
            continue
        position = _after_comment(script, token.start()) if token[0] == "/*" else token.end()
        if token["psql"] and not _WITHOUT_EFFECT.match(token[0]):
            number = script.count("\n", 0, position) + 1
            raise SetupError(f"Line {number}: {token[0].split()[0]} is a command of psql. Give plain SQL.")
        if not (token["comment"] or token["psql"]):
            start = start if tokens else token.start()
            tokens.append(token[0].lower())
            in_routine = _ROUTINE.match(" ".join(tokens[:5]))
            depth += (_NESTING_IN_A_ROUTINE if in_routine else _NESTING).get(tokens[-1], 0)


def _after_comment(script: str, start: int) -> int:
    """Block comments nest."""
    depth = 0
    for edge in _COMMENT_EDGE.finditer(script, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    number = script.count("\n", 0, start) + 1
    raise SetupError(f"Line {number}: the comment that begins here never ends.")
