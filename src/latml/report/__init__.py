"""Reports: one self-contained HTML page of verdicts, flags, tables and figures."""

from latml.report.drawing import drawing, style_of
from latml.report.page import Figure, Flag, Listing, Page, Section, Table, Verdict

__all__ = [
    "Figure",
    "Flag",
    "Listing",
    "Page",
    "Section",
    "Table",
    "Verdict",
    "drawing",
    "style_of",
]
