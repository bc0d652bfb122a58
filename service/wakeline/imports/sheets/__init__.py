"""CSV sheets and workbooks as people save them, read into rows that Postgres can take."""

from wakeline.imports.sheets.currencies import Money
from wakeline.imports.sheets.header import Layout
from wakeline.imports.sheets.sheet import (
    FORMULA,
    MOST_PROBLEMS,
    TEXT_KINDS,
    Problem,
    Report,
    Sheet,
    read_sheet,
)

__all__ = [
    "FORMULA",
    "MOST_PROBLEMS",
    "TEXT_KINDS",
    "Layout",
    "Money",
    "Problem",
    "Report",
    "Sheet",
    "read_sheet",
]
