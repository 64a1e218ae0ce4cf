"""From a pilot ensemble and unit costs: what to measure where."""

from latml.planning.planner import plan
from latml.planning.result import Plan

__all__ = ["Plan", "plan"]
