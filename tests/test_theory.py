"""The theory's checks against closed forms, and small versions of the examples that reproduce it."""

import runpy
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import bayesreg as br
from tests.cases import simulate, standardized


def example(name):
    return runpy.run_path(Path(__file__).parents[1] / "examples" / f"{name}.py")


def test_the_normal_means_rule_is_continuous_exactly_when_the_variance_is_below_n():
    prior = br.SpikeSlabLasso(0.1, 1.0, 0.2)  # 1/v is 10 or 1, so its variance peaks at 4.5**2 = 20.25
    z = np.linspace(0, 2, 20_001)
    smooth, jumpy = br.normal_means(prior, n=22), br.normal_means(prior, n=19)
    assert smooth.concavity == pytest.approx(20.25, rel=1e-4) and smooth.unique and not jumpy.unique
    assert smooth.threshold == pytest.approx(prior.slope(0) / 22)
    assert np.diff(smooth(z)).max() < 0.002 and np.diff(jumpy(z)).max() > 0.05


@pytest.mark.parametrize(
    ("penalty", "threshold", "unique"),
    [
        (br.L1(0.5), 0.5, True),
        (br.MCP(0.5), 0.5, True),
        (br.SCAD(0.5), 0.5, True),
        (br.L0(0.5), 1.0, False),
        (br.Lp(1.0), 1.5, False),
        (br.CappedL1(2.0, 0.25), 1.0, False),
        (br.CappedL1(0.5, 3.0), 0.5, False),
    ],
)
def test_thresholds_match_their_closed_forms(penalty, threshold, unique):
    rule = br.normal_means(penalty)
    assert (rule.threshold, rule.unique) == (pytest.approx(threshold), unique)


def test_check_mode_finds_the_curvature_and_notices_rival_modes():
    X, y, _ = simulate(p=6, rho=0)
    fit = br.MAPRegressor(br.MCP(0.3)).fit(X, y)
    check, Z = br.check_mode(fit, X, y), standardized(X)[:, fit.support_]
    bend = (np.abs(fit.coef_ * X.std(0))[fit.support_] < 0.9) / 3
    assert check.least_curvature == pytest.approx(np.linalg.eigvalsh(Z.T @ Z / 150 - np.diag(bend))[0])
    assert check.locally_convex and check.starts_agree and check.optimality_residual < 1e-8
    assert br.check_mode(fit, X, -y, n_starts=1).optimality_residual > 0.1

    X[:, 1] = X[:, 0] + 0.1 * X[:, 5]
    check = br.check_mode(br.MAPRegressor(br.MCP(0.1)).fit(X, y), X, y, n_starts=20)
    assert not check.starts_agree


def test_sampled_sparse_eigenvalues_are_bounds():
    X = standardized(simulate(n=20, p=9, rho=0.6)[0])
    exact = [np.linalg.eigvalsh(X[:, s].T @ X[:, s] / 20) for s in map(list, combinations(range(9), 3))]
    few, many = br.sparse_eigenvalues(X, 3, n_subsets=2), br.sparse_eigenvalues(X, 3, n_subsets=1500)
    assert np.min(exact) < few.smallest_at_most < few.largest_at_least <= np.max(exact) + 1e-12
    assert (many.smallest_at_most, many.largest_at_least) == pytest.approx((np.min(exact), np.max(exact)))


def test_each_stage_of_capped_l1_lowers_the_error():
    errors, exact = example("multi_stage")["experiment"](range(40))
    first, second, third = np.median(errors, axis=0)
    assert second < first / 2 and third <= second and third < 1
    assert exact[:, 2].mean() > 0.6


def test_nonconvex_penalties_match_the_oracle_and_the_lasso_does_not():
    distances = example("oracle_property")["experiment"](2.0, range(6))
    assert min(distances.pop("lasso")) > 0.2
    assert np.max(list(distances.values())) < 1e-7


@pytest.mark.parametrize("family", ["linear", "logistic"])
def test_the_constrained_error_falls_at_the_root_n_rate_and_starts_agree(family):
    functions = example("error_rate")
    small, large = (functions["mean_error"](family, n, 60, range(12)) for n in (600, 5400))
    assert 2 < small / large < 4.5
    fit, X, y, _ = functions["fit_once"](family, 300, 400, 0)
    assert br.check_mode(fit, X, y, n_starts=3).starts_agree
