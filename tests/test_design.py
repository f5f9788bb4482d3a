"""Implicit standardising equals the explicit kind, however X is stored."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from bayesreg.design import make_design


@pytest.mark.parametrize("store", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
@settings(max_examples=25, derandomize=True, deadline=None)
@given(n=st.integers(4, 23), p=st.integers(3, 9), centered=st.booleans(), seed=st.integers(0, 99))
def test_operations_match_the_explicit_matrix(store, n, p, centered, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.6)
    X[1], X[:, 0] = rng.normal(size=p), rng.normal(5, 1, n)
    weights = rng.integers(1, 4, n) * (np.arange(n) > 0)
    w = weights / weights.sum()
    Z = (X - centered * (w @ X)) / np.sqrt(w @ (X - w @ X) ** 2)
    design = make_design(store(X), weights, centered=centered, standardize=True)
    which, every = np.array([2, 0]), np.arange(p)
    vectors, coefs = rng.normal(size=(4, n)), rng.normal(size=(3, 2))
    for found, expected in [
        (design.mean_square, w @ Z**2),
        (design.correlate(vectors), vectors @ Z),
        (design.correlate(vectors[0]), vectors[0] @ Z),
        (design.correlate(vectors, which), vectors @ Z[:, which]),
        (design.apply(coefs, which), coefs @ Z[:, which].T),
        (design.block(which), Z[:, which].T),
        (design.gram(every), Z.T * w @ Z),
        *[(design.gram_rows(rows), Z[:, rows].T * w @ Z) for rows in (which[:1], every)],
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-9, strict=True)
