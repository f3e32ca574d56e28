import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_t

from whydrift.invariants.mixture import FREEDOM, Mixture
from whydrift.invariants.mixture_fit import grow
from whydrift.invariants.screen import SLACK, Screen, exact_scores


def some_regimes(rng, count=3, width=5):
    roots = rng.normal(size=(count, width, width))
    return Mixture(rng.dirichlet(np.ones(count)), rng.normal(size=(count, width)), roots @ roots.mT)


def log_density(regimes, x):
    """By scipy, on the numbers that are present."""
    kept = ~np.isnan(x)
    terms = [
        multivariate_t(mean[kept], covariance[np.ix_(kept, kept)], FREEDOM).logpdf(x[kept])
        for mean, covariance in zip(regimes.mean, regimes.covariance, strict=True)
    ]
    return logsumexp(terms, b=regimes.weight)


@pytest.mark.parametrize("seed", range(3))
def test_gaps_and_left_out_numbers_are_marginalised_exactly(seed):
    rng = np.random.default_rng(seed)
    regimes, x = some_regimes(rng), 3 * rng.normal(size=(5, 30))
    x[2:][rng.random((3, 30)) < 0.4] = np.nan
    fit = regimes.fit(x)
    assert logsumexp(fit.log_density, axis=0) == pytest.approx(
        [log_density(regimes, t) for t in x.T]
    )
    without = regimes.leave_one_out(fit)[0][0]
    x[0] = np.nan
    assert without == pytest.approx([log_density(regimes, t) for t in x.T])


@pytest.mark.parametrize("at_a_time", [1, 20, 4000])
def test_the_screen_is_within_its_slack_of_the_exact_scores(at_a_time):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6, 4000))
    x[5] = np.where(x[0] > 0, x[1] + x[2], x[3])
    regimes = grow(x, np.full(6, 1e-4)).regimes
    rough = np.hstack(list(map(Screen.of(regimes).scores, np.hsplit(x, 4000 // at_a_time))))
    exact = exact_scores(regimes, regimes.fit(x))
    decided = np.isfinite(rough).all(axis=0)
    assert decided.mean() > 0.95
    assert np.abs(rough - exact)[:, decided].max() < SLACK


def test_one_cloud_gets_one_regime_and_a_rare_exact_relation_gets_its_own():
    rng = np.random.default_rng(0)
    x, floor = rng.normal(size=(4, 5000)), np.full(4, 1e-3)
    assert len(grow(x, floor).count) == 1
    x[3] = x[0] + x[1]
    x[3, :25] -= 8
    assert sorted(grow(x, floor).count.round()) == [25, 4975]


def test_many_tuples_fit_in_chunks_as_each_does_alone():
    rng = np.random.default_rng(0)
    regimes, x = some_regimes(rng, 16, 30), rng.normal(size=(30, 900))
    x[rng.random(x.shape) < 0.02] = x[3, 600:] = np.nan
    found = np.full(900, np.nan)
    for rows, fit in regimes.fits(x):
        found[rows] = logsumexp(fit.log_density, axis=0)
    assert regimes.chunk_size < 300
    assert found[::30] == pytest.approx([log_density(regimes, t) for t in x.T[::30]])
