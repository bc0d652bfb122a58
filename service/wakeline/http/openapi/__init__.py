"""The routes, described as OpenAPI 3.1."""

from wakeline.http.openapi.document import describe

__all__ = ["describe"]
