import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeline.protocol import InvalidInput, Limits
from wakeline.query import AllOf, AnyOf, Comparison, equals, parse_criteria

SIGNS = {"in": "=in=", "out": "=out=", "lt": "<", "le": "=le=", "gt": "=gt=", "ge": ">="}
ORDERINGS = st.builds(Comparison, st.text(), st.sampled_from(["lt", "le", "gt", "ge"]), st.tuples(st.text()))
LISTS = st.builds(
    Comparison,
    st.text(),
    st.sampled_from(["in", "out"]),
    st.lists(st.none() | st.text(), min_size=1, max_size=3).map(tuple),
)
CRITERIA = st.recursive(
    ORDERINGS | LISTS,
    lambda terms: st.builds(
        lambda kind, some: kind(tuple(some)),
        st.sampled_from([AllOf, AnyOf]),
        st.lists(terms, min_size=2, max_size=3),
    ),
    max_leaves=6,
)


def parse(text):
    return parse_criteria(text, Limits())


def quoted(text):
    return "null" if text is None else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def written(criteria):
    if isinstance(criteria, Comparison):
        values = ",".join(map(quoted, criteria.values))
        listed = criteria.operator in ("in", "out")
        return quoted(criteria.property) + SIGNS[criteria.operator] + (f"({values})" if listed else values)
    return "(" + (";" if isinstance(criteria, AllOf) else ",").join(map(written, criteria.terms)) + ")"


@given(CRITERIA)
def test_any_criteria_are_read_back_as_written(criteria):
    assert parse(written(criteria)) == criteria


@given(st.text("ab=!<>;,()'\"\\ nul", max_size=20) | st.text())
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(InvalidInput):
        assert isinstance(parse(text), Comparison | AllOf | AnyOf)


def test_and_binds_tighter_than_or():
    a, b, c = (equals(name, "1") for name in "abc")
    assert parse("a==1,b==1;c==1") == AnyOf((a, AllOf((b, c))))


def test_only_an_unquoted_null_is_null():
    assert parse("a=in=(null,'null',NULL)").values == (None, "null", "NULL")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a=like=b", "The operators are"),
        ("a==(1,2)", "use =in="),
        ("a<null", "no meaning"),
        ("a==b c", "cannot be read from 'c'"),
        ("(" * 33 + "a==1" + ")" * 33, "WAKELINE_MAX_CRITERIA_DEPTH"),
        ("a==" + "é" * 8192, "WAKELINE_MAX_CRITERIA_BYTES"),
    ],
    ids=range(6),
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InvalidInput, match=message):
        parse(text)
