"""Compositions, against a real JavaScript engine."""

import json
import random
import shlex
from contextlib import suppress

import pytest
import quickjs

from wakeline import Refusal
from wakeline.operations import Composition

PARTS = [
    {
        "month": "2026-01",
        "revenue": 1840200,
        "price": "12.50",
        "rate": 0.1,
        "tags": ["a", 2, None],
        "no": None,
    },
    {"month": "é😀", "revenue": -3, "length": "own", "in": {"deep": [[], [7]]}, "on": True, "": 0},
]
READS = shlex.split(
    """
    $ $.length $[0] $[0].month $[0].revenue $[0].price $[0].rate $[0].tags $[0].tags[1] $[0].no $[1].month
    $[1]["revenue"] $[1].length $[1].in.deep[0] $[1].in.deep[1] $[1].on $[1].month.length $[1].month[0]
    $['1'][''] $[$.length-1].on $[0]?.rate $?.[1].revenue ($[2]?.a.b??1) ($[0].absent??'x') ($[0].no?.a??0)
""",
    posix=False,
)
LITERALS = shlex.split(
    r"""
    0 1 2 3 .5 5. 1e21 1e-7 1e308 0.000001 123456789012345680000 true false null [] [1,[2]] (1/0) (0/0) (-0)
    '' ' 12 ' '0x1F' '-0x1' '0b11' '1e3' '1_0' 'Infinity' 'inf' '٣' "a" '\uFFFF' '\n\t' "it\'s" '1,2'
    ({a:1,'b':[2]}) '[object Object]'
""",
    posix=False,
)
OPERANDS = shlex.split(
    "$[0].tags $[0] $[1].month $[1].revenue $[0].price 0 2 .5 1e308 true null [] '' (1/0) (0/0) (-0) (-1)",
    posix=False,
)
OPERATORS = shlex.split("+ + - * / % ** < <= > >= == != === !== && || ??")


def compose(written, parts=PARTS):
    return Composition(written, lambda path, remedy: ValueError(f"{path}: {remedy}")).of(parts)


@pytest.fixture(scope="module")
def javascript():
    engine = quickjs.Context()
    engine.eval(f"const $ = {json.dumps(PARTS)}")
    return lambda text: json.loads(engine.eval(f"'use strict'; JSON.stringify(({text}))"), parse_int=float)


def as_javascript_reads(value):
    return json.loads(json.dumps(value), parse_int=float)


def expression(draw, depth):
    if depth == 0:
        return draw.choice(draw.choice([READS, LITERALS]))
    a, b, c = (expression(draw, draw.randrange(depth)) for _ in range(3))
    sign = draw.choice(OPERATORS)
    forms = [f"{a} {sign} {b}"] * 5 + [f"{a}{sign}{b}", f"({a})", f"Number({a})", f"{a} ? {b} : {c}"]
    return draw.choice([*forms, f"{draw.choice('!-+')}{a}", f"'' + ({a})"])


def test_every_operator_agrees_with_javascript_on_every_kind_of_value(javascript):
    for sign in dict.fromkeys(OPERATORS):
        cases = [f"['' + ({a} {sign} {b}), 1 / ({a} {sign} {b}) > 0]" for a in OPERANDS for b in OPERANDS]
        text = f"[{', '.join(cases)}]"
        assert dict(zip(cases, compose(text), strict=True)) == dict(zip(cases, javascript(text), strict=True))


def test_random_expressions_agree_with_javascript_and_so_do_their_syntax_errors(javascript):
    draw = random.Random(1)
    compared = 0
    for _ in range(3000):
        text = f"[$.length, {expression(draw, 4)}]"
        if "++" in text or "--" in text:  # JavaScript would assign.
            continue
        try:
            expected = javascript(text)
        except quickjs.JSException:
            with pytest.raises(ValueError, match="no expression"):
                compose(text)
            continue
        assert json.dumps(as_javascript_reads(compose(text))) == json.dumps(expected), text
        compared += 1
    assert compared > 2500


def test_any_text_is_composed_or_refused_without_a_crash():
    draw = random.Random(2)
    pieces = [*READS, *LITERALS, *OPERATORS, *"()[]{}.,:?!'\"\\ \n\0", "?.", "Number", "a"]
    composed = 0
    for _ in range(3000):
        with suppress(Refusal):
            try:
                json.dumps(
                    compose("$" + "".join(draw.choices(pieces, k=draw.randrange(5)))), ensure_ascii=False
                ).encode()
                composed += 1
            except ValueError as error:
                assert "no expression over $" in str(error)
    assert composed > 500


def test_what_does_not_mention_the_parts_is_literal():
    written = {"count": 1, "label": "\\total", "word": "total", "sum": "1 + 1", "price": "\\$5", "no": None}

    assert compose(written) == written | {"label": "total", "price": "$5"}


def test_objects_and_arrays_are_composed_member_by_member():
    assert compose({"in": {"pair": ["$[0].month", "$[1].revenue", 3]}}) == {
        "in": {"pair": ["2026-01", -3, 3]}
    }


def test_a_part_passes_through_exactly():
    parts = [{"big": 2**63 + 1, "half": 0.5}]

    assert compose("$[0]", parts) == parts[0]


def test_the_first_shape_that_evaluates_is_answered():
    shapes = [{"total": "$[0].n + $[1].n"}, {"total": "$[0].n"}]

    assert compose(shapes, [{"n": 1}, {"n": 2}]) == {"total": 3}
    assert compose(shapes, [{"n": 1}, {"other": 2}]) == {"total": 1}
    assert compose(shapes, [{"n": 1}]) == {"total": 1}


@pytest.mark.parametrize(
    "text",
    [
        *["$[2]", "$[-1]", "$[0.5]", "$[2].a", "$[0].absent", "$[0].absent + 1", "$[0].no.a", "$[2]?.a"],
        *["$[2].a ?? 1", "$.constructor", "$[0].__class__", "$[0].month.upper", "$[0].revenue.real"],
    ],
)
def test_a_shape_that_reads_what_is_not_there_does_not_evaluate(text):
    with pytest.raises(Refusal) as raised:
        compose({"value": text})
    assert raised.value.code == "NOT_COMPOSABLE"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("$.map(x => x)", "cannot go on with"),
        ("$[0] = 1", "cannot go on with"),
        ("process($)", "cannot go on with"),
        ("++$[0].rate", "cannot go on with"),
        ("costs $5", "backslash"),
        ("$[0].a +", "ends too early"),
        ("[" * 5000 + "$" + "]" * 5000, "deeper than the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_no_expression_is_a_mistake_with_its_path(text, cause):
    with pytest.raises(ValueError, match=rf"^\[1\].in\[0\]: .*{cause}"):
        compose([{}, {"in": [text]}])
