"""Data as users hold it gives the result of clean data, or an error that names the cause."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesreg as br
from tests.cases import FAMILIES, mode, simulate

SHORT = {"draws": 500, "tune": 150, "chains": 2, "random_state": 0, "n_jobs": 1}
ESTIMATORS = {
    **{f"mode-{family}": mode(family) for family in FAMILIES},
    **{f"cv-{family}": mode(family, br.L1(), cv=3) for family in FAMILIES},
    "posterior-gaussian": br.PosteriorRegressor(**SHORT),
    "posterior-binomial": br.PosteriorClassifier(**SHORT),
    "posterior-poisson": br.PosteriorRegressor(family="poisson", **SHORT),
}
NAMES = ["a", "b $x$", "<c>", "d", "e"]
pytestmark = pytest.mark.filterwarnings("ignore:.*(chains|draws).*:sklearn.exceptions.ConvergenceWarning")


def only(*words):
    names = [name for name in ESTIMATORS if any(word in name for word in words)]
    return pytest.mark.parametrize("case", names, indirect=True)


class Case:
    """An estimator, small whole-numbered data for it, and its fit to them."""

    def __init__(self, name):
        self.estimator, self.sampled = ESTIMATORS[name], "posterior" in name
        X, self.y, _ = simulate(n=120, p=5, family=self.estimator.family, signal=(1.5, -1.2), rho=0.1)
        self.X = np.round(1.5 * X)
        self.clean = self.fit(self.X)

    def fit(self, X, y=None, **options):
        return clone(self.estimator).fit(X, self.y if y is None else y, **options)

    def assert_same(self, coef, expected=None, clean=None):
        """Equal, to within four Monte Carlo errors for a posterior of 200 effective draws or more."""
        clean = clean or self.clean
        error = 1e-6
        if self.sampled:
            error = 4 * np.sqrt(2 / 200) * np.asarray(clean.idata_.posterior["coef"]).std(axis=(0, 1)).max()
        np.testing.assert_allclose(coef, clean.coef_ if expected is None else expected, atol=error)


@pytest.fixture(scope="module", params=ESTIMATORS)
def case(request):
    return Case(request.param)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def untidy_sparse(X):
    """64-bit indices, each entry split in two, and stored zeros."""
    n, p = X.shape
    rows, starts = np.tile(np.arange(n), 2 * p), 2 * n * np.arange(p + 1)
    matrix = sparse.csc_array((np.vstack([X / 2, X / 2]).ravel(order="F"), rows, starts), (n, p))
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


STORAGE = [
    np.ndarray.tolist,
    np.asfortranarray,
    read_only,
    lambda X: X.astype(np.int8),
    lambda X: X.astype(np.float32),
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    sparse.coo_matrix,
    sparse.lil_array,
    untidy_sparse,
    lambda X: pd.DataFrame(X, columns=NAMES).astype({"a": "Int64", "d": "Float64"}),
    lambda X: pl.DataFrame(X, schema=NAMES).cast({"a": pl.Int32}),
]


def contents(X):
    return np.asarray(X.data if sparse.issparse(X) else X).tolist()


def test_storage_does_not_matter_and_is_left_untouched(case):
    for store in STORAGE:
        X, y = store(case.X), case.y.copy()
        before = contents(X)
        fit = case.fit(X, y)
        case.assert_same(fit.coef_)
        np.testing.assert_allclose(fit.predict(X), fit.predict(X if hasattr(X, "columns") else case.X))
        assert contents(X) == before and np.array_equal(y, case.y)


def test_a_column_vector_of_outcomes_and_boolean_columns(case):
    with pytest.warns(DataConversionWarning):
        case.assert_same(case.fit(case.X, case.y[:, None]).coef_)
    frame = pd.DataFrame(case.X > 0, columns=NAMES).astype({"a": "boolean"})
    case.assert_same(case.fit(frame).coef_, clean=case.fit((case.X > 0) * 1.0))


def test_constant_columns_get_zero_and_keep_their_place(case):
    weights = np.arange(121) < 120  # the last row alone would make two of the columns vary
    X = np.vstack([np.insert(case.X, [0, 2, 5], [0.1, 0.0, 1e9], axis=1), np.arange(8)])
    for store in np.asarray, sparse.csr_array:
        fit = case.fit(store(X), np.append(case.y, 1), sample_weight=weights)
        assert not fit.coef_[[0, 3, 7]].any() and not fit.support_[[0, 3, 7]].any()
        case.assert_same(np.delete(fit.coef_, [0, 3, 7]))


@only("cv")
def test_a_column_that_is_constant_inside_one_fold(case):
    fit = case.fit(np.column_stack([case.X, np.arange(120) == 7]))
    assert np.isfinite(fit.selection_.scores).all() and fit.support_[:2].all()


def test_the_units_of_columns_do_not_matter(case):
    scale, shift = np.array([1e-9, 1, 1e6, 1, 1]), np.array([0, 1e9, 0, 0, -1e9])
    for store in np.asarray, sparse.csc_array:
        fit = case.fit(store(case.X * scale + shift))
        case.assert_same(fit.coef_ * scale)
        np.testing.assert_array_equal(fit.support_, case.clean.support_)


@only("gaussian")
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_units_of_y_do_not_matter(case, unit):
    case.assert_same(case.fit(case.X, (case.y + 1e3) * unit).coef_ / unit)


def test_identical_columns_share_one_effect(case):
    X = np.column_stack([case.X, case.X[:, 0]])
    fit, standard_error = case.fit(X), {"binomial": 0.2}.get(case.estimator.family, 0.06)
    np.testing.assert_array_equal(fit.coef_, case.fit(X).coef_)
    assert fit.coef_[0] + fit.coef_[5] == pytest.approx(case.clean.coef_[0], abs=standard_error)
    if case.sampled:
        assert fit.inclusion_prob_[0] == pytest.approx(fit.inclusion_prob_[5], abs=0.1)


def test_integer_weights_repeat_rows(case):
    weights = np.arange(120) % 4
    repeated = case.fit(np.repeat(case.X, weights, axis=0), np.repeat(case.y, weights))
    fit = case.fit(case.X, sample_weight=weights)
    case.assert_same(fit.coef_, clean=repeated)
    if getattr(fit, "selection_", None):
        np.testing.assert_allclose(fit.selection_.lams, repeated.selection_.lams)
        np.testing.assert_allclose(fit.selection_.scores, repeated.selection_.scores, rtol=1e-3)


@only("mode-gaussian", "cv-gaussian")
def test_degenerate_outcomes_and_shapes_get_the_obvious_fit(case):
    X = case.X
    flat = case.fit(X, np.full(120, 0.1))
    assert not flat.coef_.any() and flat.intercept_ == 0.1
    np.testing.assert_allclose(case.fit(X, 2 * X[:, 1] + 1).coef_, [0, 2, 0, 0, 0], atol=1e-3)
    assert case.fit(X[:, :1]).support_.all()
    assert not case.fit(np.ones((120, 2))).coef_.any()
    for rows in 2, 3:
        assert np.isfinite(case.fit(X[:rows], case.y[:rows]).predict(X)).all()


@only("binomial")
def test_any_two_labels(case):
    for labels in ["no", "yes"], [False, True], [-1, 1]:
        y = np.array(labels)[case.y.astype(int)]
        for stored in y, pd.Series(y, dtype="category"):
            fit = case.fit(case.X, stored)
            case.assert_same(fit.coef_)
            assert list(fit.classes_) == labels and np.mean(fit.predict(case.X) == y) > 0.7
    for y, cause in (
        (np.ones(120), "one class"),
        (np.arange(120) % 3, "3 classes"),
        ([None] + ["a"] * 119, "missing"),
    ):
        with pytest.raises(ValueError, match=cause):
            case.fit(case.X, y)


@only("binomial")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_separable_and_unbalanced_classes(case):
    separable = case.fit(case.X, case.X[:, 0] > 0)
    assert np.isfinite(separable.coef_).all() and separable.score(case.X, case.X[:, 0] > 0) == 1
    rare = case.fit(case.X, np.arange(120) < 3)
    assert rare.predict_proba(case.X)[:, 1].mean() == pytest.approx(3 / 120, abs=0.01)


@only("poisson")
def test_counts_with_raw_columns_exposure_and_many_zeros(case):
    rng = np.random.default_rng(0)
    X, offset = 5000 + 1000 * case.X, np.log(10.0) * rng.uniform(-3, 1, 120) + 20
    y = rng.poisson(np.exp(offset - 20 + 0.6 * case.X[:, 0]))
    fit = case.fit(X, y, offset=offset)
    assert np.mean(y == 0) > 0.5 and fit.coef_[0] == pytest.approx(6e-4, rel=0.2)
    assert fit.predict(X, offset=offset).sum() == pytest.approx(y.sum(), rel=0.05)
    assert fit.score(X, y, offset=offset) == pytest.approx(
        1 - np.mean((y - fit.predict(X, offset)) ** 2) / y.var()
    )
    with pytest.raises(ValueError, match="offset"):
        fit.predict(X)
    with pytest.raises(ValueError, match="negative"):
        case.fit(X, y - 1)


def test_new_rows_must_have_the_columns_of_the_fit_and_change_nothing(case):
    for columns in NAMES, [10, 11, 12, 13, 14]:
        frame = pd.DataFrame(case.X, columns=columns)
        fit = case.fit(frame)
        before, first = set(vars(fit)), fit.predict(frame)
        assert list(fit.feature_names_) == list(map(str, columns)) and len(fit.predict(frame[:7])) == 7
        assert set(vars(fit)) == before
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(frame), first)
        with pytest.raises(ValueError, match="same order"):
            fit.predict(frame[columns[::-1]])


@only("gaussian")
def test_bad_input_is_refused_by_name(case):
    frame, y = pd.DataFrame(case.X, columns=NAMES), case.y
    gap = frame.d.where(frame.index != 3)
    for X, outcome, options, cause in [
        (frame.assign(d="text"), y, {}, "'d'"),
        (frame.assign(d=pd.Timestamp("2020-01-01")), y, {}, "'d'"),
        (frame.assign(d=frame.d.astype("category")), y, {}, "'d'"),
        (pl.from_dict({"a": case.X[:, 0], "d": ["x"] * 120}), y, {}, "'d'"),
        (frame.assign(d=gap), y, {}, "NaN.*'d'"),
        (frame.assign(d=gap.astype("Int64")), y, {}, "NaN.*'d'"),
        (sparse.csr_array(frame.assign(d=gap.fillna(np.inf))), y, {}, "infinity.*column 3"),
        (frame.assign(d=gap), y, {"sample_weight": frame.index != 3}, "NaN.*'d'"),
        (np.ma.masked_equal(case.X, 0), y, {}, "masked"),
        (frame.rename(columns={"d": "a"}), y, {}, "'a'"),
        (frame[:0], y[:0], {}, "0 sample"),
        (frame, y[1:], {}, "y has shape"),
        (frame, gap, {}, "y contains NaN"),
        (frame, pd.Series(y, index=frame.index[::-1]), {}, "index"),
        (frame, y, {"offset": y[1:]}, "offset"),
        (frame, y, {"sample_weight": -np.ones(120)}, "sample_weight"),
        (frame, y, {"sample_weight": np.full(120, 1 / 120)}, "weights count rows"),
    ]:
        with pytest.raises(ValueError, match=cause):
            case.fit(X, outcome, **options)


def test_one_seed_gives_one_result_on_any_number_of_threads(case):
    np.testing.assert_array_equal(
        clone(case.estimator).set_params(n_jobs=2).fit(case.X, case.y).coef_, case.clean.coef_
    )


def test_a_grid_search_reaches_into_the_prior():
    X, y, _ = simulate()
    prior = br.MCP(1.0)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), br.MAPRegressor(prior)), {"mapregressor__prior__lam": [5, 0.15]}
    )
    assert search.fit(X, y).best_estimator_[-1].prior_.lam == 0.15 and prior.lam == 1.0


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    n=st.integers(2, 40),
    p=st.integers(1, 60),
    noise=st.sampled_from([0, 1e-4, 1]),
    store=st.sampled_from([np.ascontiguousarray, np.asfortranarray, sparse.csr_array]),
    seed=st.integers(0, 10**6),
)
def test_the_default_mode_predicts_alike_at_any_shape_scale_and_storage(n, p, noise, store, seed):
    X, y, _ = simulate(seed, n, p, signal=(2.0,), noise=noise)
    scaled = store(X * 10.0 ** np.random.default_rng(seed).uniform(-8, 8, p))
    fit = br.MAPRegressor().fit(scaled, y)
    assert fit.result_.converged
    np.testing.assert_allclose(fit.predict(scaled), br.MAPRegressor().fit(X, y).predict(X), atol=1e-5)
