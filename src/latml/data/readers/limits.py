"""The largest input that an import accepts. Each is checked before the memory or disk is taken."""

from latml.errors import LatmlError

FILES = 2_000_000
CONFIGS = 10_000_000
VARIABLES = 10_000
CONFIG_BYTES = 2 * 2**30
STORE_BYTES = 16 * 2**40
# Beyond a gibibyte, a variable may be this many times larger than its values, through padding.
PADDING = 1000


def check(what: str, size: int, limit: int) -> None:
    """Refuse a size beyond its limit."""
    if size > limit:
        raise LatmlError(f"{what}: {size:,} is beyond the limit of {limit:,}")


def check_padding(name: str, sizes: dict[str, int], padded: int, values: int) -> None:
    """Refuse an array of `padded` bytes that would hold only `values` bytes of data."""
    if padded > max(2**30, PADDING * values):
        raise LatmlError(
            f"{name} would have the shape {sizes} and be almost all padding. Labels that differ "
            "between configurations, such as positions, belong to `source`"
        )
