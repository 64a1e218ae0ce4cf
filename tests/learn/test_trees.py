import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from latml import BoostedTrees
from latml.learn.learner import Rows
from latml.learn.trees import Trees


def problem(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    return x, np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.3 * rng.normal(size=rows)


@parametrize_with_checks([BoostedTrees(n_estimators=30)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("options", [{}, {"max_depth": 1}, {"max_depth": 4, "min_samples_leaf": 9}])
def test_with_few_distinct_inputs_it_is_scikit_learns_boosting(options):
    x, y = problem(2000)
    x = x.round()
    ours, theirs = (
        kind(n_estimators=15, **options).fit(x, y)
        for kind in (BoostedTrees, GradientBoostingRegressor)
    )
    np.testing.assert_allclose(ours.predict(x), theirs.predict(x), atol=2e-3)


def test_it_predicts_as_well_as_the_papers_listing():
    (x, y), (x_new, y_new) = problem(2000), problem(20_000, 1)
    ours, theirs = (
        np.std(kind(subsample=0.7, random_state=0).fit(x, y).predict(x_new) - y_new)
        for kind in (BoostedTrees, GradientBoostingRegressor)
    )
    assert ours < 1.05 * theirs


def test_weights_act_as_repeated_rows():
    x, y = problem(300)
    x, counts = x.round(), np.random.default_rng(0).integers(0, 4, 300)
    weighted = BoostedTrees(max_depth=2).fit(x, y, sample_weight=counts)
    repeated = BoostedTrees(max_depth=2).fit(x.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(
        weighted.predict(x[counts > 0]), repeated.predict(x[counts > 0]), atol=1e-3
    )


@pytest.mark.parametrize("sources", [1, 5, 64, 150])
def test_sums_by_bit_masks_are_the_sums_of_predictions(sources):
    x, y = problem(1500)
    rows = Rows(x, np.arange(1500) // sources)
    forest = Trees(subsample=0.7).fit(rows, y[:, None], np.ones(1500), np.array([1]))
    np.testing.assert_allclose(forest.sums(rows), rows.total(forest.predict(rows)), atol=1e-9)


def test_one_huge_outlier_does_not_overflow_the_packed_sums():
    x, y = problem(50_000)
    x[0, 0], y[0] = 100, 1e9
    predicted = BoostedTrees(learning_rate=1.0, n_estimators=5).fit(x, y).predict(x)
    assert predicted.mean() == pytest.approx(y.mean(), rel=0.01)
    assert np.std(y - predicted) <= y.std()
