"""Estimates in the forms that other tools take."""

from latml.export.objects import to_gvar, to_pyerrors

__all__ = ["to_gvar", "to_pyerrors"]
