"""Why Postgres refused a write, in words that name the properties and nothing of other rows.

Postgres's own detail is never passed on: it prints the whole failing row, columns that the route
does not show included, and for an exclusion the values of someone else's row.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import asyncpg
from msgspec import Struct

from wakeline.database.connecting import Connection
from wakeline.database.errors import is_raised
from wakeline.protocol import DuplicateKey, InvalidInput, Refusal, Rejection, SchemaViolation

_BAD_VALUE, _BROKEN_CONSTRAINT = "22", "23"
_NOT_NULL, _UNIQUE, _EXCLUSION = "23502", "23505", "23P01"
_REFERENCES = ("23503", "23001")
_TOO_BIG = ("54000", "54001")
_TOO_LONG, _TOO_LARGE = "22001", "22003"
# A trigger's or a rule's own code met a row that it cannot take: a `select into strict` or a `case` found
# no match, a subquery gave two rows, or a function in another language raised.
_FAILED_IN_TRIGGER = ("P0", "20", "21", "27", "38", "44")
_UNFIT_VALUES = ("22000", "22001", "22003", "22007", "22008", "22021", "22P02", "22P05")
_QUOTE = re.compile('["«»“”]')

# For putting the usual check constraints in words, for someone who does not read SQL.
_BOUNDS = {">=": "at least", ">": "more than", "<=": "at most", "<": "less than", "<>": "other than"}
_TIMES = {">=": "on or after", ">": "after", "<=": "on or before", "<": "before", "<>": "other than"}
_TOKEN = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|::[a-z ]+?(?=[^a-z ]| AND| [<>=])(?:\[\])?|[()]""")
_NAME = r'[a-z_][\w$]*|"(?:[^"]|"")*"'
_VALUE = r"-?[\d.]+|'(?:[^']|'')*'"
_COMPARISON = re.compile(rf"(?:(char_length|length) )?({_NAME}) ([<>]=?|<>) ({_VALUE}|{_NAME})")
_CHOICE = re.compile(rf"({_NAME}) = ANY ARRAY\[((?:(?:{_VALUE})(?: ?, )?)+) ?\]")

# Postgres records which columns a constraint or an index rests on, those inside expressions too.
_CONSTRAINED = """
    with faulty as (
        select c.oid, c.relnamespace from pg_class c join pg_namespace n on n.oid = c.relnamespace
        where n.nspname = $1 and c.relname = $2
    ), rules as (
        select 'pg_constraint'::regclass, k.oid from pg_constraint k, faulty
        where k.conrelid = faulty.oid and k.conname = $3
        union all
        select 'pg_class'::regclass, i.oid from pg_class i, faulty
        where i.relnamespace = faulty.relnamespace and i.relname = $3
    )
    select (
        select min(name) from unnest($4::text[]) name
        where to_regclass(name) = faulty.oid
            or to_regclass(name) in (select pg_partition_ancestors(faulty.oid))
    ), array(
        select a.attname::text from pg_attribute a
        where a.attrelid = faulty.oid and (a.attname = $5 or a.attnum in (
            select d.refobjsubid from pg_depend d
            where d.refobjid = faulty.oid and d.deptype = 'a' and (d.classid, d.objid) in (table rules)
        )) order by a.attnum
    ), (
        select pg_get_constraintdef(k.oid) from pg_constraint k
        where k.conrelid = faulty.oid and k.conname = $3 and k.contype = 'c'
    ), (
        select bool_and(t.typcategory = 'D') from pg_constraint k
            join pg_attribute a on a.attrelid = k.conrelid and a.attnum = any(k.conkey)
            join pg_type t on t.oid = a.atttypid
        where k.conrelid = faulty.oid and k.conname = $3
    ) from faulty
"""


class Violation(Struct, frozen=True):
    state: str
    properties: tuple[str, ...]
    message: str
    """For anybody, such as a clerk who reads an import's report."""
    table: str | None = None
    """Where the row at fault is, if that is among the tables that were asked about."""
    reason: str | None = None
    """A trigger's own words."""
    constraint: str | None = None
    """For a developer, where the message does not name it."""

    def rejection(self) -> Rejection:
        details = {"property": self.properties[0]} if len(self.properties) == 1 else {}
        message = f"{self.message} The constraint is {self.constraint}." if self.constraint else self.message
        if self.reason is not None:
            details["reason"] = self.reason
        elif self.state == _UNIQUE:
            return DuplicateKey(message, details=details)
        elif self.state.startswith((_BAD_VALUE, *_TOO_BIG)):
            return SchemaViolation(message, details=details)
        return Refusal("CONSTRAINT_VIOLATION", message, details=details)


class _Fault(NamedTuple):
    """What the catalog says of the constraint that an error names."""

    table: str | None = None
    columns: Sequence[str] = ()
    check: str | None = None
    on_times: bool = False


def is_violation(error: asyncpg.PostgresError) -> bool:
    """Whether the row is at fault, so that sending it again would not help, and other rows may pass."""
    states = (_BAD_VALUE, _BROKEN_CONSTRAINT, *_TOO_BIG, *_FAILED_IN_TRIGGER)
    return is_raised(error) or _is_of_policy_or_rule(error) or (error.sqlstate or "").startswith(states)


def is_about_other_rows(error: asyncpg.PostgresError) -> bool:
    """Such a write may pass once another has been made."""
    return error.sqlstate in (_UNIQUE, _EXCLUSION, *_REFERENCES)


def value_violation(error: asyncpg.PostgresError, name: str) -> Violation:
    """The column's type does not take the value of this property. An extension's may raise any code."""
    state, facts = str(error.sqlstate) if is_violation(error) else _BAD_VALUE, error.as_dict()
    if state == _TOO_LONG and (length := re.search(r"\((\d+)\)", error.args[0])):
        fault = f"is too long. It may have {length[1]} characters"
    elif state == _TOO_LARGE and (power := re.search(r"10\^(\d\d?)\b", facts.get("detail", ""))):
        fault = f"is too large. It must be below {10 ** int(power[1])}"
    elif state == _NOT_NULL:
        fault = "is missing"
    elif rule := facts.get("constraint_name"):
        fault = f"is not allowed by the rule {rule}"
    else:
        fault = f"does not fit: {error.args[0]}"
    return Violation(state, (name,), f"The value of {name} {fault}.")


async def row_violation(
    error: asyncpg.PostgresError, connection: Connection, properties: Mapping[str, Mapping[str, str]]
) -> Violation:
    """`properties` has, for each table that was written, the property of each column that may be named."""
    fault = await _fault(error, connection, properties)
    names = properties[fault.table] if fault.table else {}
    return _violation(error, fault, {each: names[each] for each in fault.columns if each in names})


async def statement_rejection(
    error: asyncpg.PostgresError, connection: Connection, renamed: Mapping[str, Mapping[str, str]]
) -> Rejection | None:
    """For a statement of an operation's own. `renamed` has the columns that are served under other names.

    What Postgres says of the values is left out, since the operation may have read them from any row.
    """
    if not (is_raised(error) or (error.sqlstate or "").startswith(_BROKEN_CONSTRAINT)):
        unfit = error.sqlstate in _UNFIT_VALUES
        return (
            InvalidInput("A value is too long, out of range or malformed for its column.") if unfit else None
        )
    fault = await _fault(error, connection, renamed)
    names = renamed[fault.table] if fault.table else {}
    return _violation(error, fault, {each: names.get(each, each) for each in fault.columns}).rejection()


def _is_of_policy_or_rule(error: asyncpg.PostgresError) -> bool:
    """Row-level security refused the row, or a rule cannot say what it inserted instead.

    Their codes are also those of a missing grant and of a stale statement.
    """
    return error.as_dict().get("server_source_function") in ("ExecWithCheckOptions", "RewriteQuery")


async def _fault(error: asyncpg.PostgresError, connection: Connection, tables: Iterable[str]) -> _Fault:
    schema, table, rule, column = (
        error.as_dict().get(f"{fact}_name") for fact in ("schema", "table", "constraint", "column")
    )
    return _Fault(*await connection.fetchrow(_CONSTRAINED, schema, table, rule, list(tables), column) or ())


def _violation(error: asyncpg.PostgresError, fault: _Fault, names: Mapping[str, str]) -> Violation:
    """`names` has the property of each column at fault."""
    state, rule, said = error.sqlstate or "", error.as_dict().get("constraint_name"), error.args[0]
    subject, refuses = " and ".join(names.values()), f"The table refuses the row: {said.rstrip('.')}."
    violation = partial(Violation, state, tuple(names.values()), table=fault.table)
    if is_raised(error) or state.startswith(_FAILED_IN_TRIGGER):
        return violation(refuses, reason=said)
    if state.startswith((_BAD_VALUE, *_TOO_BIG)):
        return violation(f"A value does not fit: {said}.")
    # Both ends of a foreign key raise the same fields. In any language, the text for the end that is
    # referred to quotes three names, and the other two.
    if state in _REFERENCES and len(_QUOTE.findall(said)) > 4:
        return Violation(
            state, (), "Other rows refer to this one. Change or delete those first.", constraint=rule
        )
    if not names:
        return violation(f"The row is not allowed by the rule {rule}." if rule else refuses)
    if state == _NOT_NULL:
        return violation(f"The value of {subject} is missing.")
    if state == _UNIQUE:
        return violation(f"Another row has the same {subject}.")
    if state in _REFERENCES:
        return violation(f"The value of {subject} refers to a row that does not exist.")
    if state == _EXCLUSION:
        return violation(f"The row clashes with another in {subject}.", constraint=rule)
    if fault.check and (words := _check_in_words(fault.check, names, fault.on_times)):
        return violation(f"The value of {words}.", constraint=rule)
    return violation(f"The value of {subject} is not allowed by the rule {rule}.")


def _check_in_words(definition: str, properties: Mapping[str, str], times: bool) -> str | None:
    """`CHECK (price >= 0::numeric)` is "price must be at least 0". `None` where it is not that simple.

    `properties` has the name for each column, and `times` says that they hold dates or times.
    """
    bare = _TOKEN.sub(lambda token: token[0] if token[0][0] in "'\"" else " ", definition)
    terms = " ".join(bare.removeprefix("CHECK").removesuffix("NOT VALID").split()).split(" AND ")
    demands: dict[str, list[str]] = {}
    for term in terms:
        if choice := _CHOICE.fullmatch(term):
            column, demand = (
                choice[1],
                "be one of " + ", ".join(map(_unquoted, re.findall(_VALUE, choice[2]))),
            )
        elif comparison := _COMPARISON.fullmatch(term):
            length, column, operator, other = comparison.groups()
            bound = _unquoted(other) if re.fullmatch(_VALUE, other) else properties.get(_unquoted(other))
            if bound is None:
                return None
            demand = f"be {(_TIMES if times else _BOUNDS)[operator]} {bound}" if bound else "not be empty"
            if length:
                demand = f"have {_BOUNDS[operator]} {bound} characters"
        else:
            return None
        if (name := properties.get(_unquoted(column))) is None:
            return None
        demands.setdefault(name, []).append(demand)
    return ", and ".join(f"{name} must {' and '.join(each)}" for name, each in demands.items())


def _unquoted(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0]) if text[0] in "'\"" else text
