import json
import random
from contextlib import suppress

import pytest
from msgspec import UNSET, structs

from tests.support.server import write_project
from wakeline import (
    Component,
    Computed,
    Entity,
    Identity,
    Manifest,
    MapStream,
    Method,
    Node,
    Query,
    QueryLimit,
)
from wakeline.manifest import UploadRule, load_manifest, routes_of
from wakeline.protocol import Forbidden, SetupError


@pytest.fixture
def read(tmp_path):
    return lambda text: routes_of(load_manifest(write_project(tmp_path, text)))


@pytest.fixture
def method(read):
    def one(keys, path="/things/:id", verb="POST"):
        (route,) = read(
            f"components: {{ shop: {{ exposition: {{ '{path}': {{ {verb}: {{ {keys} }} }} }} }} }}"
        )
        return route

    return one


def test_nested_paths_join_under_the_components_name(read):
    routes = read("""
        components:
          store.orders:
            exposition:
              /:
                POST: { endpoint: create }
                /:id/:
                  GET: { endpoint: get }
                  /history:
                    GET: { endpoint: history }
    """)

    assert [(route.method, route.path, route.variables) for route in routes] == [
        ("POST", "/store/orders", ()),
        ("GET", "/store/orders/:id", ("id",)),
        ("GET", "/store/orders/:id/history", ("id",)),
    ]


def test_python_builds_the_same_manifest_as_yaml(tmp_path):
    written = """
        components:
          orders:
            entity: { table: orders, created: placed_at }
            exposition:
              /of:
                auth:role: staff
                /:tenant:
                  GET: { endpoint: stream, io:output: [id], query: { limit: { value: 5, range: [1, 9] } } }
    """
    feed = Method(endpoint="stream", output=["id"], query=Query(limit=QueryLimit(value=5, range=(1, 9))))
    orders = Component(
        entity=Entity(table="orders", created="placed_at"),
        exposition={"/of": Node(role="staff", paths={"/:tenant": Node(get=feed)})},
    )

    assert load_manifest(write_project(tmp_path, written)) == Manifest(
        components={"orders": orders}, directory=tmp_path
    )


def test_a_route_is_closed_and_silent_by_default(method):
    route = method("endpoint: x")

    assert (route.access.closed, route.output, route.compose, route.cache_seconds) == (
        True,
        False,
        UNSET,
        None,
    )


@pytest.mark.parametrize(
    ("keys", "inputs", "scope"),
    [
        ("", {"a": "a", "b": "b"}, {"a": "a", "b": "b"}),
        ("map:segments: { owner: a }", {"owner": "a", "b": "b"}, {"owner": "a", "b": "b"}),
        ("map:segments: { a: ~a }", {"a": "a", "b": "b"}, {"b": "b"}),
        ("map:instance: a", {"b": "b"}, {"b": "b"}),
    ],
)
def test_path_variables_are_input_and_criteria_unless_mapped(method, keys, inputs, scope):
    route = method(f"endpoint: x, {keys}", "/:a/:b")

    assert (route.inputs, route.scope) == (inputs, scope)


def test_a_claim_is_input_and_criteria_as_a_path_variable_is(method):
    route = method("endpoint: x, auth:anyone: true, map:claims: { owner: sub, tenant: org.id }", "/:a")
    variables = {"a": "1"} | route.claim_variables(Identity("ann", claims={"org": {"id": 7}}))

    assert route.inputs == route.scope
    assert {name: variables[each] for name, each in route.scope.items()} == {
        "a": "1",
        "owner": "ann",
        "tenant": "7",
    }
    for id in (None, "", [7], True):
        with pytest.raises(Forbidden, match="claim org.id"):
            route.claim_variables(Identity("ann", claims={"org": {"id": id}}))


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ("anonymous: true, map:claims: { owner: sub }", "map:claims: an anonymous caller has no claims"),
        ("auth:anyone: true, map:claims: { id: sub }", "map:claims: the path already gives id"),
        ("io:framing: xml", "io:framing: write ndjson"),
    ],
)
def test_claims_and_framing_that_cannot_work_are_mistakes(method, keys, told):
    with pytest.raises(SetupError, match=told):
        method(f"endpoint: x, {keys}")


@pytest.mark.parametrize(
    ("relation", "told"),
    [
        ("a.b: { one: orders, by: { a: b } }", "a.b: name a relation without a dot"),
        ("a: { by: { a: b } }", "a: write either one or many"),
        ("a: { one: orders, many: orders, by: { a: b } }", "a: write either one or many"),
        ("a: { many: order, by: { a: b } }", "a.many: order is no component .* Did you mean orders"),
        ("a: { one: orders }", "a: add the key by"),
        ("a: { one: orders, by: {} }", "a.by: pair a column"),
    ],
)
def test_a_wrong_relation_is_named_with_its_remedy(read, relation, told):
    with pytest.raises(SetupError, match=f"components.orders.entity.relations.{told}"):
        read(f"components: {{ orders: {{ entity: {{ table: orders, relations: {{ {relation} }} }} }} }}")


@pytest.mark.parametrize(
    ("component", "told"),
    [
        ("inherited: { delete: { approval: true } }", "inherited: only a component with an entity"),
        (
            "entity: { table: t }, inherited: { delet: { roles: [a] } }",
            "inherited.delet: .* Did you mean delete",
        ),
    ],
)
def test_only_what_is_inherited_can_be_guarded_as_such(read, component, told):
    with pytest.raises(SetupError, match=told):
        read(f"components: {{ orders: {{ {component} }} }}")


def test_the_short_and_long_forms_of_map_stream_agree(method):
    short = method("endpoint: x, map:stream: sheet").upload
    long = method("endpoint: x, map:stream: { property: sheet, accept: [Text/CSV], limit: 20MiB }").upload

    assert short == UploadRule(property="sheet")
    assert long == structs.replace(short, accept=("text/csv",), max_bytes=20 * 1024 * 1024)


@pytest.mark.parametrize(
    ("size", "count"), [("1KB", 1000), ("1KiB", 1024), ("1.5 MB", 1_500_000), ("77", 77)]
)
def test_sizes_are_decimal_or_binary(method, size, count):
    assert method(f"endpoint: x, map:stream: {{ property: p, limit: {size} }}").upload.max_bytes == count


@pytest.mark.parametrize(
    ("keys", "key", "remedy"),
    [
        ("endpoint: x, io:ouput: true", ".io:ouput", "Did you mean io:output?"),
        ("endpoint: x, role: staff", ".role", "Did you mean auth:role?"),
        ("endpoint: x, query: { limt: 1 }", ".query.limt", "Did you mean limit?"),
        ("endpoint: x, query: { limit: 10 }", ".query.limit", "write a mapping, not a whole number"),
        ("endpoint: x, query: { limit: { range: [1, 2] } }", ".query.limit", "add the key value"),
        ("endpoint: x, query: { limit: { value: 9, range: [1, 2] } }", ".query.limit", "within range"),
        ("endpoint: x, io:output: id", ".io:output", "a list"),
        ("endpoint: x, io:output: [id, 3]", ".io:output[1]", "write text"),
        ("endpoint: x, auth:role: ", ".auth:role", "no value"),
        ("endpoint: x, auth:role: []", ".auth:role", "empty"),
        ("endpoint: x, auth:any: [{}]", ".auth:any[0]", "give this alternative a rule"),
        ("endpoint: x, auth:any: [{ auth:rol: a }]", ".auth:any[0].auth:rol", "Did you mean auth:role?"),
        ("endpoint: x, auth:id: ids", "", "Did you mean id?"),
        ("endpoint: x, map:instance: who", ".map:instance", "no variable of the path"),
        ("endpoint: x, map:segments: { a: ~b }", ".map:segments", "no variable of the path"),
        ("endpoint: x, map:stream: { property: p, limit: lots }", ".map:stream.limit", "like 500KB"),
        (
            "endpoint: x, map:stream: { property: p, produces: [image/*] }",
            ".map:stream.produces",
            "media type",
        ),
        ("endpoint: x, cache:seconds: 5, anonymous: true", ".cache:seconds", "only a GET"),
        ("flow:fetch: a.b, flow:redirects: ['https://a.example:99999']", ".flow:redirects", "not an origin"),
        ("io:output: true", "", "add endpoint"),
        ("flow:fetch: locate", ".flow:fetch", "in full"),
        ("flow:fetch: a.b, endpoint: x", ".flow:fetch", "remove endpoint"),
        ("flow:fetch: a.b, flow:redirects: ['https://a.example/files']", ".flow:redirects", "not an origin"),
    ],
)
def test_a_mistake_names_its_key_and_the_remedy(method, keys, key, remedy):
    with pytest.raises(SetupError) as raised:
        method(keys)

    assert str(raised.value).startswith(f"components.shop.exposition./things/:id.POST{key}: ")
    assert remedy in str(raised.value)


@pytest.mark.parametrize(
    ("written", "shape"),
    [
        ("$[1]", "$[1]"),
        ("{ pair: [$[0].month, $[1].month] }", {"pair": ["$[0].month", "$[1].month"]}),
        ("[[$[$[0].n].a[1] + $?.[2]], '$[', é]", [["$[$[0].n].a[1] + $?.[2]"], "$[", "é"]),
        ("['$[']", ["$["]),
    ],
)
def test_an_index_needs_no_quotes_between_brackets(method, written, shape):
    assert method(f"endpoint: x, flow:compose: {written}").compose == shape


def test_a_route_that_needs_a_credential_cannot_be_cached(method):
    with pytest.raises(SetupError, match="open to anonymous callers"):
        method("endpoint: x, cache:seconds: 5, anonymous: true, auth:role: staff", verb="GET")


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("", "must be a mapping with the key components"),
        ("components: " + "[" * 64 + "]" * 64, "deeper than the limit of 64"),
        ("components: [", "not valid YAML: line"),
        ("components:\n  pair: [a[0], $[0]]", "line 2: .* quote a value that holds a bracket"),
        ("component: {}", "component: there is no such key here. Did you mean components?"),
        ("components: { _wakeline.a: {} }", "Choose another name"),
        (
            "components: { health: { exposition: { /: { GET: { endpoint: x } } } } }",
            "itself answers at /health",
        ),
        (
            "components: { a: { exposition: { /x: { anonymous: true, GET: { anonymous: false } } } } }",
            "/x.GET: anonymous: false does not lift anonymous: true. Write auth:anyone",
        ),
        ("components: { a/b: {} }", "components.a/b: name a component with"),
        ("components: { a: { entity: { tabel: t } } }", "components.a.entity.tabel: .*Did you mean table?"),
        ("components: { a: { exposition: { feed: {} } } }", "begins with a slash"),
        ("components: { a: { exposition: { /x: { get: {} } } } }", "Did you mean GET?"),
        ("components: { a: { exposition: { /x: { io:output: true } } } }", "Move it under a method"),
        ("components: { a: { exposition: { /x: { anonymous: true } } } }", "add a method"),
        ("components: { a: { exposition: { '/{id}': { GET: { endpoint: x } } } } }", "such as :id"),
        ("components: { a: { exposition: { '/:x/:x': { GET: { endpoint: x } } } } }", "a variable twice"),
        (
            "components: { a: { exposition: "
            "{ '/:x': { GET: { endpoint: x } }, '/:y': { GET: { endpoint: y } } } } }",
            "the same requests as components.a.exposition./:x.GET",
        ),
    ],
)
def test_a_mistake_in_the_outline_is_told(read, text, told):
    with pytest.raises(SetupError, match=told):
        read(text)


def test_any_value_under_any_key_is_read_or_told_as_a_mistake(read):
    draw = random.Random(1)
    structures = (Method, Query, QueryLimit, MapStream)
    keys = ["/:b", "GET", *(field.encode_name for kind in structures for field in structs.fields(kind))]
    scalars = [None, True, False, -1, 1, 0.5, "", "a", "~a", "a.b", "$[", "1KB", "text/csv", "http://a"]

    def value(depth):
        form = draw.randrange(4 if depth else 1)
        if form < 2:
            return draw.choice(scalars)
        items = [value(depth - 1) for _ in range(draw.randrange(3))]
        return items if form == 2 else {draw.choice(keys): item for item in items}

    accepted = 0
    for _ in range(400):
        method = {"endpoint": "x", draw.choice(keys): value(2)}
        with suppress(SetupError):
            accepted += len(read(json.dumps({"components": {"a": {"exposition": {"/:a": {"GET": method}}}}})))
    assert 10 < accepted < 200


def test_computed_properties_are_read_and_their_mistakes_named(read):
    def computed(definitions):
        (route,) = read(f"""
            components:
              orders:
                entity:
                  table: orders
                  relations: {{ lines: {{ many: orders, by: {{ id: id }} }} }}
                  computed: {{ {definitions} }}
                exposition: {{ /: {{ GET: {{ endpoint: stream }} }} }}
        """)
        return route.entity.computed

    assert computed("a: b + 1, b: { from: lines.id }") == {"a": "b + 1", "b": Computed(from_="lines.id")}
    for definitions, message in [
        ("a: { summ: lines.id }", "computed.a.summ: there is no such key here. Did you mean sum"),
        ("a: { sum: lines.id, max: lines.id }", "computed.a: write a formula, or exactly one of"),
        ("a: ' '", "computed.a: write a formula"),
        ("lines: id", "already has a property or a relation named lines"),
        ("VERSION: id", "already has a property or a relation named VERSION"),
        ("a.b: id", "without a dot"),
    ]:
        with pytest.raises(SetupError, match=message):
            computed(definitions)
