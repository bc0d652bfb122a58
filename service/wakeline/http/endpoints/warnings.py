"""What `check` says of a route over an entity that works, and was probably meant otherwise."""

from collections.abc import Iterator

from wakeline.manifest import Route
from wakeline.protocol import Limits
from wakeline.query import EVERYTHING, Shape, comparisons_of, parse_criteria, properties_of


def route_warnings(route: Route, shape: Shape, limits: Limits) -> Iterator[str]:
    """The route has passed its other checks."""
    query, text = route.query, route.query.criteria.strip().removesuffix(";")
    criteria = parse_criteria(text, limits) if text else EVERYTHING
    output = () if isinstance(route.output, bool) else route.output
    yield from shape.renamed(
        (*output, *(route.input or ()), *route.inputs, *(query.selectors or ()), *properties_of(criteria))
    )
    if route.output is True and shape.table.excluded:
        yield (
            f"io:output is true, and {shape.table.name} excludes {', '.join(shape.table.excluded)}. A column "
            "that is added later is served, even if it holds a copy of that. List the output's properties."
        )
    for comparison in comparisons_of(criteria):
        for value in filter(None, comparison.values):
            if "*" in value:
                yield f"query.criteria has {value!r}, in which * is plain text. For a part, use =contains=."
            elif "$" in value:
                yield (
                    f"query.criteria has {value!r}, in which $ is plain text. To select by the caller or the "
                    "path, use map:claims or a path variable."
                )
