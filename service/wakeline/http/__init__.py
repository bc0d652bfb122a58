"""Routes over HTTP."""

from wakeline.http.admission import Admission
from wakeline.http.broken_routes import BrokenRoutes
from wakeline.http.endpoints.base import Runtime
from wakeline.http.endpoints.choosing import endpoint_for
from wakeline.http.endpoints.entities import InheritedEndpoint
from wakeline.http.endpoints.feeds import FeedEndpoint
from wakeline.http.files import find_file
from wakeline.http.handlers import HandlerOptions
from wakeline.http.openapi import describe, describe_to_host
from wakeline.http.replies import error_reply, rejection_for
from wakeline.http.site import Site
from wakeline.http.streams import GRACE_SECONDS
from wakeline.http.subrequests import MAX_URL_BYTES

__all__ = [
    "GRACE_SECONDS",
    "MAX_URL_BYTES",
    "Admission",
    "BrokenRoutes",
    "FeedEndpoint",
    "HandlerOptions",
    "InheritedEndpoint",
    "Runtime",
    "Site",
    "describe",
    "describe_to_host",
    "endpoint_for",
    "error_reply",
    "find_file",
    "rejection_for",
]
