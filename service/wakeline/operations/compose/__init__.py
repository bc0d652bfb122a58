"""`flow:compose`: one value, built from the parts of a stream."""

from wakeline.operations.compose.shapes import Composition

__all__ = ["Composition"]
