"""The paper's two experiments, cut down so that they take less than a minute."""

from latml.recipes.reading import load, parse
from latml.recipes.schema import Recipe

_REPLICAS, _LAST_T, _TREES, _SIZES = 150, 8, 100, 6
REDUCED = (
    f"Reduced for speed: {_REPLICAS} replicas (the paper has 500 and 200), only t ≤ {_LAST_T}, "
    f"{_TREES} trees in Experiment B (500), and no search for the training size. "
    "`latml run experiment-a` and `latml run experiment-b` have the full settings."
)


def demo_recipes() -> dict[str, Recipe]:
    """The shipped recipes of both experiments, as `REDUCED` describes them."""
    a, b = (load(name, replicas=_REPLICAS).table() for name in ("experiment-a", "experiment-b"))
    for table in (a, b):
        table["prepare"]["keep"] = {
            name: {"t": {"last": _LAST_T}} for name in table["prepare"]["keep"]
        }
    del a["scan"]["sizes"][_SIZES:]
    for model in (b["estimators"]["p2"]["model"], b["comparison"]["models"]["trees"]):
        model["n_estimators"] = _TREES
    return {"experiment-a": parse(a), "experiment-b": parse(b)}
