"""Importing a sheet into an entity's table."""

from wakeline.imports.importing import import_sheet
from wakeline.imports.sheets import Report

__all__ = ["Report", "import_sheet"]
