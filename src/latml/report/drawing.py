"""The look of figures. Labels are never read as mathematics, so that any name can be drawn."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import matplotlib.figure

# Okabe and Ito's palette, which readers with a colour deficiency can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = "os^DvP<X"

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 5),
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "legend.frameon": False,
    # Titles at a fixed height, since finding one measures every tick label again.
    "axes.titley": 1.0,
    "lines.markersize": 3.5,
    "lines.linewidth": 1.1,
}


@contextmanager
def drawing(
    rows: int = 1, columns: int = 1, *, panel: tuple[float, float] = (3.4, 2.6), **sharing: Any
) -> Iterator[tuple["matplotlib.figure.Figure", Any]]:
    """A figure and its (rows, columns) array of axes, each `panel` inches in size.

    Draw inside the block; panels left empty are hidden. `sharing` is `sharex` and `sharey` of
    `Figure.subplots`.

    >>> with drawing(1, 2) as (figure, axes):
    ...     _ = axes[0, 0].set_title("$ stays a dollar sign $")
    """
    from cycler import cycler
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    with rc_context({**_STYLE, "axes.prop_cycle": cycler(color=COLORS)}):
        figure = Figure(figsize=(panel[0] * columns, panel[1] * rows), layout="constrained")
        yield figure, figure.subplots(rows, columns, squeeze=False, **sharing)
        for axes in figure.axes:
            if not (axes.has_data() or axes.texts or axes.get_title() or axes.get_legend()):
                axes.set_visible(False)
            for axis in (axes.xaxis, axes.yaxis):
                if axis.get_scale() == "linear" and axis.isDefault_majloc:
                    # Few ticks, as they take most of a figure's time; time slices are whole.
                    slices = axis.get_label_text().split(" ")[0] == "t"
                    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=slices))
                # Logarithmic axes write their ticks as mathematics unless told otherwise.
                if axis.get_scale() == "log" and axis.isDefault_majfmt:
                    _plain_log_ticks(axis)


def _plain_log_ticks(axis: Any) -> None:
    """A few round numbers, however little or much the axis spans."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

    low, high = sorted(axis.get_view_interval())
    if high < 6 * low:
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    elif high < 200 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    else:
        axis.set_major_locator(LogLocator(numticks=5))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def grid_of(panels: int, columns: int) -> tuple[int, int]:
    """The rows and columns that hold `panels`, at most `columns` abreast."""
    return -(-panels // columns), min(panels, columns)


def style_of(index: int, label: object = "") -> dict[str, Any]:
    """Colour, marker and legend label of the `index`-th series, for `plot` and `errorbar`.

    >>> style_of(1, "τ = 8")
    {'color': '#D55E00', 'marker': 's', 'label': 'τ = 8'}
    """
    text = str(label)
    return {
        "color": COLORS[index % len(COLORS)],
        "marker": MARKERS[index % len(MARKERS)],
        # Legends skip labels that start with an underscore.
        "label": f" {text}" if text.startswith("_") else text,
    }
