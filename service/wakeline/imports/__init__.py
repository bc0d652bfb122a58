"""Sheets: importing one into an entity's table, and exporting a feed as one."""

from wakeline.imports.export import CSV, Exporter, check_export
from wakeline.imports.importing import import_sheet
from wakeline.imports.sheets import Report

__all__ = ["CSV", "Exporter", "Report", "check_export", "import_sheet"]
