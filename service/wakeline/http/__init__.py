"""Routes over HTTP."""

from wakeline.http.cors import Cors
from wakeline.http.endpoint import Runtime
from wakeline.http.failures import error_reply, rejection_for
from wakeline.http.holds import GRACE_SECONDS
from wakeline.http.site import Site

__all__ = ["GRACE_SECONDS", "Cors", "Runtime", "Site", "error_reply", "rejection_for"]
