"""Draw docs/demo.png from the demo's results: python docs/demo_figure.py latml-demo"""

import sys
from pathlib import Path

import latml
from latml.report import drawing, open_results, style_of

ROWS = {
    "direct": "all measured",
    "labeled": "30 % measured",
    "p2": "30 % + the paper's P2",
    "crossfit": "30 % + latml's default",
}

a, b = (open_results(Path(sys.argv[1], f"experiment-{name}")) for name in "ab")
PANELS = {
    "three-point function × 10⁴": 1e4 * a.estimate.c3pt.sel(tau=6, t=3, gamma="A"),
    "axial charge": a["charges"].g.sel(gamma="A"),
    "CP-violating phase": b["cp_phase"].alpha.sel(operator="cedm"),
}

with drawing(1, 3, panel=(2.7, 1.7), sharey=True) as (figure, axes):
    for ax, (title, x) in zip(axes.flat, PANELS.items(), strict=True):
        found = latml.summary(x.sel(estimator=list(ROWS)))
        value, error = found["value"].values, found["error"].values
        ax.axvspan(value[0] - error[0], value[0] + error[0], color="0.9")
        for row, style in enumerate((6, 4, 1, 0)):
            ax.errorbar(value[row], row, xerr=error[row], **style_of(style) | {"marker": "o"})
        ax.set(title=title, yticks=range(4), yticklabels=ROWS.values(), ylim=(3.5, -0.5))
        ax.locator_params("x", nbins=4)
figure.savefig(Path(__file__).with_name("demo.png"), dpi=120)
