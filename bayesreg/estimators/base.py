"""What the regression estimators share: reading their input, and predicting."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesreg import inputs, lazy
from bayesreg.estimators.workflow import Workflow
from bayesreg.likelihoods import FAMILIES
from bayesreg.priors.base import Penalty
from bayesreg.priors.mixtures import SpikeSlabLasso
from bayesreg.problem import Problem, make_problem


class Estimator(Workflow, BaseEstimator):
    """Remembers the columns of the fit, and holds new rows to them."""

    prior: Penalty | None
    n_features_in_: int

    @cached_property
    def feature_names_(self) -> np.ndarray:
        """The columns' names. Making them up for an array can take as long as fitting it, so that waits."""
        return inputs.default_names(self.n_features_in_)

    def _prior(self) -> Penalty:
        return SpikeSlabLasso() if self.prior is None else self.prior

    def _remember_columns(self, X: Any, n_features: int) -> None:
        names = inputs.column_names(X)
        if names is not None and len(set(names)) < len(names):
            unique, counts = np.unique(names, return_counts=True)
            raise ValueError(
                f"X has several columns named {unique[counts.argmax()]!r}. Give each its own name."
            )
        validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = n_features
        self._named = names is not None
        self.__dict__.pop("feature_names_", None)
        if names is not None:
            self.feature_names_ = names

    def _new_rows(self, X: Any) -> Any:
        """X as a float array or sparse matrix, with the columns of the fit."""
        check_is_fitted(self)
        names, matrix = inputs.column_names(X), inputs.as_matrix(X)
        validate_data(self, X if names is not None else matrix, reset=False, skip_check_array=True)
        # scikit-learn compares only names that are strings.
        if names is not None and self._named and not np.array_equal(names, self.feature_names_):
            raise ValueError("X must have the columns of the fit, in the same order. See feature_names_.")
        inputs.refuse_non_finite(inputs.finite_columns(matrix), names)
        return matrix

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearModel(Estimator):
    """A fit whose predictions go through ``offset + intercept_ + X @ coef_``."""

    family: str
    standardize: bool
    fit_intercept: bool
    penalty_factor: Any
    n_jobs: int | None
    coef_: np.ndarray
    intercept_: float

    def _outcome(self, y: Any) -> Any:
        """y as the likelihood takes it."""
        if np.asarray(y).shape[1:] == (1,):
            column_or_1d(y, warn=True)  # as scikit-learn's checks require
        return y

    def _problem(self, X: Any, y: Any, sample_weight: Any, offset: Any, n_shares: int = 1) -> Problem:
        """The validated problem. A Dask X is read once, into `n_shares` random shares."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        inputs.check_labels(X, "index", y=y)  # before labels become codes
        shares, had_offset = None, offset is not None
        if lazy.is_lazy(X):
            if self.family != "gaussian":
                raise ValueError(
                    f"X is a Dask collection, but family={self.family!r} needs its rows. Pass X.compute()."
                )
            (X, y, sample_weight, shares), offset = lazy.condense(X, y, sample_weight, offset, n_shares), None
        problem = make_problem(
            X,
            self._outcome(y),
            self._prior(),
            family=self.family,
            sample_weight=sample_weight,
            offset=offset,
            penalty_factor=self.penalty_factor,
            standardize=self.standardize,
            fit_intercept=self.fit_intercept,
            n_jobs=self.n_jobs,
        )
        self._remember_columns(X, problem.n_features)
        self._has_offset = had_offset and (offset is None or bool(problem.offset.any()))
        self._has_weights = shares is None and bool(np.any(problem.weights != 1))
        self.feature_sd_ = problem.design.to_standard_units(np.sqrt(problem.design.mean_square))
        return replace(problem, shares=shares)

    def _require_same_model(self, other: "LinearModel") -> None:
        """Refuse data for `other` that lack the offset or the weights that this fit had."""
        for flag, name in ("_has_offset", "offset"), ("_has_weights", "sample_weight"):
            if vars(self).get(flag) and not getattr(other, flag):
                raise ValueError(f"The fit was given {name}, so the same model needs it too. Pass {name}=.")

    def _new_offset(self, offset: Any, n_rows: int) -> np.ndarray:
        if offset is not None:
            return inputs.as_vector(offset, "offset", n_rows)
        if self._has_offset:
            raise ValueError(
                "The fit had an offset, so new rows need one. Pass offset=, of zeros if you mean none."
            )
        return np.zeros(n_rows)

    def _linear_predictor(self, X: Any, offset: Any) -> np.ndarray:
        if lazy.is_lazy(X):
            return lazy.map_rows(self._linear_predictor, X, offset)
        X = self._new_rows(X)
        used = np.flatnonzero(self.coef_)
        product = X @ self.coef_ if 2 * len(used) > X.shape[1] else X[:, used] @ self.coef_[used]
        return product + self.intercept_ + self._new_offset(offset, X.shape[0])

    def _mean(self, X: Any, offset: Any) -> np.ndarray:
        """The expected outcome of each row."""
        return FAMILIES[self.family].mean(self._linear_predictor(X, offset))


class Regressor(RegressorMixin, LinearModel):
    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The expected outcome of each row."""
        return self._mean(X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of variance explained."""
        from sklearn.metrics import r2_score  # slow to load

        return float(r2_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family == "poisson"
        return tags


class Classifier(ClassifierMixin, LinearModel):
    family = "binomial"

    def _outcome(self, y: Any) -> np.ndarray:
        labels = column_or_1d(y, warn=True)
        distinct = set(labels.tolist())
        if any(label is None or str(label) in ("nan", "<NA>", "inf", "-inf") for label in distinct):
            raise ValueError("y contains NaN, infinity or a missing label. Drop those rows.")
        if len(distinct) > 2 or labels.dtype == object:  # two plain values are labels, and asking is slow
            check_classification_targets(labels.tolist() if labels.dtype == object else labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(self.classes_)} classes. "
                "Merge some, or wrap the estimator in sklearn.multiclass.OneVsRestClassifier."
            )
        return codes

    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """The log odds of ``classes_[1]``."""
        return self._linear_predictor(X, offset)

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        positive = self._mean(X, offset)
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The more probable class."""
        positive = self.decision_function(X, offset) > 0
        return self.classes_[positive.astype(int)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of rows classified correctly."""
        from sklearn.metrics import accuracy_score  # slow to load

        return float(accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
