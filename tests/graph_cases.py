"""Precision matrices, and data from them, that the graph tests share."""

import numpy as np


def banded(p, *bands):
    return bands[0] * np.eye(p) + sum(
        b * (np.eye(p, k=k) + np.eye(p, k=-k)) for k, b in enumerate(bands[1:], 1)
    )


def star(p):
    precision = np.eye(p)
    precision[0, 1:] = precision[1:, 0] = p**-0.5
    return precision


def circle(p):
    precision = banded(p, 2.0, 1.0)
    precision[0, -1] = precision[-1, 0] = 0.9
    return precision


def rows(precision, n, seed=0):
    noise = np.random.default_rng(seed).standard_normal((n, len(precision)))
    return noise @ np.linalg.cholesky(np.linalg.inv(precision)).T


def edges(precision):
    return (precision != 0) & ~np.eye(len(precision), dtype=bool)


def standardized(fit, X):
    """A fit's precision for the standardised columns."""
    return fit.precision_ * np.outer(X.std(axis=0), X.std(axis=0))


def assert_valid(fit):
    """Exactly symmetric, positive definite, and inverse to the covariance."""
    np.testing.assert_array_equal(fit.precision_, fit.precision_.T)
    units = np.sqrt(np.outer(np.diag(fit.covariance_), np.diag(fit.covariance_)))
    assert np.linalg.eigvalsh(fit.precision_ * units)[0] > 0
    np.testing.assert_allclose(
        (fit.precision_ * units) @ (fit.covariance_ / units), np.eye(len(units)), atol=1e-6
    )
