"""Putting the parts together: as a server of its own, or inside another Litestar application."""

from wakeline.app.plugin import WakelinePlugin
from wakeline.app.server import serve, server_config
from wakeline.app.service import assembled_service, check_manifest, describe_manifest, site_of
from wakeline.app.settings import Settings
from wakeline.app.standalone import create_app

__all__ = [
    "Settings",
    "WakelinePlugin",
    "assembled_service",
    "check_manifest",
    "create_app",
    "describe_manifest",
    "serve",
    "server_config",
    "site_of",
]
