"""CSV sheets as people save them, read into rows that Postgres can take."""

from wakeline.imports.sheets.header import Layout
from wakeline.imports.sheets.report import MOST_PROBLEMS, Problem, Report
from wakeline.imports.sheets.sheet import Sheet, read_sheet

__all__ = ["MOST_PROBLEMS", "Layout", "Problem", "Report", "Sheet", "read_sheet"]
