"""CSV sheets and workbooks as people save them, read into rows that Postgres can take."""

from wakeline.imports.sheets.currencies import Money
from wakeline.imports.sheets.formulas import GUARDS, guarded
from wakeline.imports.sheets.header import Layout
from wakeline.imports.sheets.sheet import (
    MOST_PROBLEMS,
    TEXT_KINDS,
    Problem,
    Report,
    Sheet,
    read_sheet,
)

__all__ = [
    "GUARDS",
    "MOST_PROBLEMS",
    "TEXT_KINDS",
    "Layout",
    "Money",
    "Problem",
    "Report",
    "Sheet",
    "guarded",
    "read_sheet",
]
