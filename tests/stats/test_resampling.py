import numpy as np
import pytest
import xarray as xr
from toys import error, small

import latml
from latml.stats.autocorrelation import choose_block, tau_int
from latml.stats.resampling import Chains, Resampling


def autoregressive(configs, columns, tau, seed=0):
    from scipy.signal import lfilter

    memory = (2 * tau - 1) / (2 * tau + 1)
    noise = np.random.default_rng(seed).normal(size=(configs + 200, columns))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[200:]


@pytest.mark.parametrize("block", [1, 12])
def test_weights_have_mean_and_variance_one_in_any_batches(block):
    resampling = Resampling(Chains.single(300), block, 1000, seed=0)
    weights = resampling.weights()
    assert (weights[1:].mean(), weights[1:].var()) == pytest.approx((1, 1), abs=0.03)
    np.testing.assert_array_equal(weights[13:50], resampling.weights(13, 50))


def test_weights_are_independent_across_chains_and_gaps():
    chains = Chains.of(np.repeat(["a", "b"], 20), np.r_[0:10, 100:110, 0:20])
    correlation = np.corrcoef(Resampling(chains, 8, 4000, seed=0).weights()[1:].T)
    assert correlation[3, 4] > 0.8
    assert abs(correlation[9, 10]) < 0.06 and abs(correlation[19, 20]) < 0.06


@pytest.mark.parametrize("tau", [0.5, 5, 20])
def test_errors_match_the_analytic_variance(tau):
    configs, ratios = int(200 * max(tau, 1)), []
    for seed in range(25):
        series, chains = autoregressive(configs, 8, tau, seed), Chains.single(configs)
        resampling = Resampling(chains, choose_block(chains, series).length, 60, seed)
        ratios.append(resampling.means(series)[1:].std(axis=0, ddof=1) / np.sqrt(2 * tau / configs))
    assert 0.92 < np.mean(ratios) < 1.08


def test_a_slow_mode_in_a_difference_is_found():
    fast, slow = autoregressive(4000, 1, 0.5), autoregressive(4000, 1, 10, seed=1)
    assert choose_block(Chains.single(4000), np.hstack([fast, fast + 0.02 * slow])).length > 50


def test_tau_int_agrees_with_pyerrors():
    pe = pytest.importorskip("pyerrors")
    series = autoregressive(5000, 1, 6)
    peer = pe.Obs([series[:, 0]], ["a"])
    peer.gamma_method()
    assert tau_int(series)[0] == pytest.approx(peer.e_tauint["a"], rel=0.02)


def test_errors_on_real_traces_agree_with_the_gamma_method(shared):
    listed = {"pbp": 0.00046, "plaq": 0.00069, "trdinv2": 0.0051, "trdinv4": 0.12}
    folder = shared / "data/public/traces"
    est = latml.estimate(
        xr.Dataset({n: ("config", np.loadtxt(folder / f"{n}.dat")[:, 0]) for n in listed})
    )
    for name, expected in listed.items():
        assert error(est[name], "direct") == pytest.approx(expected, rel=0.15)


def test_synthetic_has_the_correlations_it_is_asked_for():
    data = small(20_000, 2, tau_int=3, correlation=0.7, source_correlation=0.4)
    c2pt, c3pt = data.c2pt.sel(t=2).values, data.c3pt.sel(t=1).values.squeeze()
    assert np.corrcoef(c2pt[:, 0], c3pt[:, 0])[0, 1] == pytest.approx(0.7, abs=0.03)
    assert np.corrcoef(c2pt.T)[0, 1] == pytest.approx(0.4, abs=0.04)
    assert tau_int(c3pt) == pytest.approx(3, rel=0.15)


def test_mild_autocorrelation_is_found_and_none_is_rarely_imagined():
    def found(tau, seed):
        noise = 0.15 * np.random.default_rng([seed, 1]).normal(size=(240, 64))
        return (
            choose_block(Chains.single(240), autoregressive(240, 1, tau, seed) + noise).length > 1
        )

    assert np.mean([found(0.83, seed) for seed in range(100)]) > 0.88
    assert np.mean([found(0.5, seed) for seed in range(100)]) < 0.1


@pytest.mark.parametrize("kind", ["cauchy", "spikes", "integers"])
def test_heavy_tails_and_ties_raise_few_false_alarms(kind):
    def alarm(seed):
        rng, shape = np.random.default_rng(seed), (400, 20)
        draws = {
            "cauchy": rng.standard_cauchy(shape),
            "spikes": rng.random(shape) < 0.1,
            "integers": rng.integers(0, 3, shape),
        }
        return choose_block(Chains.single(400), draws[kind].astype(float)).length > 1

    assert np.mean([alarm(seed) for seed in range(100)]) < 0.12
