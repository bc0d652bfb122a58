"""Routes over HTTP."""

from wakeline.http.cors import Cors
from wakeline.http.endpoint import Runtime
from wakeline.http.failures import error_reply, rejection_for
from wakeline.http.holds import GRACE_SECONDS, Holds
from wakeline.http.meters import Meters
from wakeline.http.site import Site
from wakeline.http.unparsed import HttpProtocol

__all__ = [
    "GRACE_SECONDS",
    "Cors",
    "Holds",
    "HttpProtocol",
    "Meters",
    "Runtime",
    "Site",
    "error_reply",
    "rejection_for",
]
