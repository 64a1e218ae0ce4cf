import dask
import numpy as np
import pytest
import xarray as xr

import latml
from latml.data.preparation import Folding, Preparation


@pytest.fixture
def raw():
    rng = np.random.default_rng(0)
    dims = ("config", "source", "mom", "t")
    u, d = rng.normal(size=(2, 12, 2, 3, 8)) + 1j * rng.normal(size=(2, 12, 2, 3, 8))
    coords = {
        "config": np.tile(10 * np.arange(6), 2),
        "stream": ("config", ["a"] * 6 + ["b"] * 6),
        "mom": [-1, 0, 1],
        "t": np.arange(8),
    }
    return xr.Dataset({"u": (dims, u), "d": (dims, d)}, coords)


def test_all_steps_equal_numpy_and_read_nothing(raw):
    steps = Preparation(
        thermalisation={"a": 2},
        exclude=["b/30"],
        linear={"c": {"u": 1, "d": -1}},
        along={"mom": {"0": [0], "1": [-1, 1]}},
        parts={"c": "imag"},
        fold={"c": Folding(sign=-1)},
    )
    lazy = raw.chunk(config=5).assign_coords(stream=raw.stream.variable)
    with dask.config.set(scheduler=lambda *a, **k: pytest.fail("values were read")):
        prepared = steps.apply(lazy)
    c = (raw.u.values - raw.d.values).imag[[2, 3, 4, 5, 6, 7, 8, 10, 11]]
    c = np.stack([c[:, :, 1], (c[:, :, 0] + c[:, :, 2]) / 2], axis=2)
    folded = np.concatenate([c[..., :1], (c[..., 1:5] - c[..., :3:-1]) / 2], axis=-1)
    assert list(prepared) == ["c"]
    assert prepared.mom.values.tolist() == [0, 1]
    np.testing.assert_allclose(prepared.c, folded)


def test_first_config_is_a_number_and_thermalisation_a_count(raw):
    assert Preparation(first_config=40).apply(raw).number.values.tolist() == [40, 50] * 2
    assert Preparation(thermalisation=5).apply(raw).number.values.tolist() == [50] * 2


def test_what_is_not_measured_stays_so(raw):
    raw.u.values[0] = np.nan
    assert Preparation(parts={"u": "imag"}).apply(raw).u[0].isnull().all()
    assert Preparation(along={"mom": [-1, 1]}).apply(raw).u[0].isnull().all()


def test_folding_leaves_the_three_point_function_whole():
    full = latml.synthetic(10, 2, times=12)
    folded = latml.fold(full)
    xr.testing.assert_identical(folded.c3pt, full.c3pt)
    np.testing.assert_allclose(folded.c2pt[..., 2], (full.c2pt[..., 2] + full.c2pt[..., 10]) / 2)
    assert folded.c2pt[..., 7:].isnull().all()


def test_a_parity_partner_is_folded_in(raw):
    prepared = Preparation(fold={"u": Folding(backward="d", sign=-1)}).apply(raw)
    assert list(prepared) == ["u"]
    np.testing.assert_allclose(
        prepared.u[..., 3], (raw.u.values[..., 3] - raw.d.values[..., 5]) / 2
    )


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ({"exclude": ["a/35"]}, "a/35"),
        ({"thermalisation": {"c": 1}}, "stream c"),
        ({"thermalisation": 6}, "leaves nothing"),
        ({"linear": {"c": {"u": 1, "s": -1}}}, "'s'"),
        ({"linear": {"d": ["u"]}}, "has d already"),
        ({"along": {"mom": [0, 2]}}, "mom = 2"),
        ({"along": {"config": [0]}}, "'config'"),
        ({"parts": {"s": "real"}}, "'s'"),
        ({"fold": ["s"]}, "'s'"),
        ({"fold": {"u": Folding(period=32)}}, "period 32"),
        ({"keep": ["s"]}, "'s'"),
    ],
)
def test_what_is_absent_is_named(raw, steps, named):
    with pytest.raises(latml.LatmlError, match=named):
        Preparation(**steps).apply(raw)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_padded_correlator_is_not_folded_about_the_wrong_middle(lazy):
    c2pt = latml.synthetic(10, 2).c2pt
    padded = c2pt.where(c2pt.t < 10)
    with pytest.raises(latml.LatmlError, match="ends before the last t"):
        latml.fold(padded.chunk(config=3) if lazy else padded).compute()


def test_probabilities_and_kept_zeros_go_with_their_variables(raw):
    p = xr.DataArray(np.linspace(0.1, 1, 24).reshape(12, 2), dims=("config", "source"))
    chosen = raw.assign(u_probability=p, d_probability=p + 0 * raw.mom)
    chosen["d"].attrs["zeros_are_values"] = 1
    steps = {"linear": {"v": {"d": -1, "u": 1}}, "along": {"mom": [-1, 1]}, "keep": ["v"]}
    found = Preparation(thermalisation=1, **steps).apply(chosen)
    assert set(found) == {"v", "v_probability"}
    np.testing.assert_array_equal(found.v_probability, np.delete(p.values, [0, 6], axis=0))
    assert found.v.attrs["zeros_are_values"]
    folded = Preparation(fold={"u": Folding(backward="d")}).apply(chosen)
    assert set(folded) == {"u", "u_probability"}
    for other in (
        chosen.drop_vars("u_probability"),
        chosen.assign(u_probability=p / 2),
        chosen.assign(d_probability=p / (2 + raw.mom)),
    ):
        with pytest.raises(latml.LatmlError, match="different probabilities"):
            Preparation(**steps).apply(other)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "steps",
    [
        Preparation(linear={"c": {"u": 1, "d": -1}}),
        Preparation(linear={"c": ["u", "d"]}, keep=["c"]),
        Preparation(along={"mom": [-1, 1]}),
        Preparation(along={"mom": {"0": [0], "1": [-1, 1]}}, keep={"d": {"t": [1, 2]}}),
        Preparation(fold={"u": Folding(backward="d")}),
    ],
)
def test_no_sum_hides_the_unfilled_zeros_of_a_term(raw, steps, lazy):
    unfilled, honest = raw.copy(deep=True), raw.copy(deep=True)
    unfilled["d"][7:, :, 2], honest["d"][7:, :, 2] = 0, np.nan
    unfilled = unfilled.chunk(config=5) if lazy else unfilled
    with pytest.raises(latml.LatmlError, match=r"d at configuration b/10.*mom 1 is exactly zero"):
        steps.apply(unfilled, "refuse")
    xr.testing.assert_equal(steps.apply(unfilled, "missing"), steps.apply(honest))
    unfilled["d"].attrs["zeros_are_values"] = 1
    xr.testing.assert_equal(steps.apply(unfilled, "refuse"), steps.apply(unfilled, "keep"))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("term", ["u", "d"])
@pytest.mark.parametrize("pick", [lambda x: x.u, lambda x: x[["u"]]])
def test_nor_does_folding_with_a_partner(raw, pick, term, lazy):
    def folded(data, **options):
        return latml.fold(pick(data), backward=data.d, **options)

    unfilled, honest = raw.copy(deep=True), raw.copy(deep=True)
    unfilled[term][7:, :, 2], honest[term][7:, :, 2] = 0, np.nan
    unfilled = unfilled.chunk(config=5) if lazy else unfilled
    with pytest.raises(latml.LatmlError, match=rf"{term} at configuration .* is exactly zero"):
        folded(unfilled)
    xr.testing.assert_equal(folded(unfilled, zeros="missing"), folded(honest))
    assert not folded(unfilled, zeros="keep").equals(folded(honest))


@pytest.mark.parametrize("term", ["u", "d"])
def test_a_partner_that_was_never_filled_at_all(raw, term):
    raw[term] = 0 * raw[term]
    with pytest.raises(latml.LatmlError, match=f"{term} is zero everywhere"):
        latml.fold(raw.u, backward=raw.d, zeros="missing")
    with pytest.raises(latml.LatmlError, match=f"{term} is zero everywhere"):
        Preparation(fold={"u": Folding(backward="d")}).apply(raw)


def test_zeros_that_no_sum_takes_in_are_left_alone(raw):
    raw["d"][:2] = 0
    Preparation(thermalisation=2, linear={"c": ["u", "d"]}).apply(raw, "refuse")
    Preparation(along={"mom": [-1, 1]}, keep=["u"]).apply(raw, "refuse")
