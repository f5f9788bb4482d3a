"""What every fit offers beyond fitting and predicting. Each method imports what it needs when called."""

import os
from importlib import import_module
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

_DATA_OPTIONS = ("sample_weight", "offset")
_LABELS = ("feature_names_", "feature_names_in_", "n_features_in_", "_named", "classes_")


class Workflow:
    """Methods shared by all the estimators."""

    def summary(self, max_rows: int = 20, prob: float = 0.9) -> Any:
        """A short data frame that leads with what was selected, under a heading that reports convergence.

        A posterior's intervals hold the probability `prob`.
        """
        from bayesreg.report.summary import summarize

        check_is_fitted(self)
        return summarize(self, max_rows, prob)

    def save(self, path: str | os.PathLike) -> None:
        """Write the fit to a netCDF file, which `bayesreg.load` reads and ArviZ can open.

        A posterior regression's file includes X and y, from which its PyMC model is built.
        """
        from bayesreg.storage.netcdf import save

        save(self, path)

    def to_mode(self, *data: Any, **options: Any) -> Any:
        """The mode under this fit's `prior_` and `sigma_`. See `to_posterior`."""
        return self._counterpart("MAP", data, options)

    def to_posterior(self, *data: Any, **options: Any) -> Any:
        """The posterior under this fit's `prior_` and `sigma_`, with nothing left to learn.

        `data` is what `fit` takes, and may be left out where the fit has kept it, as a posterior does.
        `options` are `sample_weight`, `offset` and the new estimator's parameters.
        """
        return self._counterpart("Posterior", data, options)

    def _counterpart(self, prefix: str, data: tuple, options: dict[str, Any]) -> Any:
        check_is_fitted(self)
        kind = "Classifier" if is_classifier(self) else "Regressor" if hasattr(self, "coef_") else "Graph"
        other, own = getattr(import_module("bayesreg"), prefix + kind)(), vars(self)
        weights_and_offset = {name: options.pop(name) for name in _DATA_OPTIONS if name in options}
        settings = {name: own[name] for name in other.get_params() if name in own}
        settings["prior"] = own["prior_"].replace()
        if getattr(self, "family", None) == "gaussian":
            settings["sigma"] = own["sigma_"] or None  # a mode can fit exactly, and a posterior cannot
        other.set_params(**settings | options)
        if weights_and_offset and not data:
            raise TypeError("sample_weight and offset go with data. Pass the data too.")
        if data:
            other.fit(*data, **weights_and_offset)
            if hasattr(self, "_require_same_model"):
                self._require_same_model(other)
            return other
        labels = {name: own[name] for name in _LABELS if name in own}
        vars(other).update(labels)
        vars(self._fit_to_kept_data(other)).update(labels)
        return other

    def _fit_to_kept_data(self, other: Any) -> Any:
        raise TypeError(f"{type(self).__name__} does not keep its data. Pass the data that it was fitted to.")

    def __getstate__(self) -> dict[str, Any]:
        """A posterior's PyMC model cannot be pickled, and can be built again."""
        state: Any = super().__getstate__()
        return {name: value for name, value in state.items() if name != "model_"}

    def __dir__(self) -> list[str]:
        """scikit-learn reads every attribute to list or display them, which must not build that model."""
        names = [name for name in object.__dir__(self) if name != "model_" or name in vars(self)]
        return [name for name in names if hasattr(self, name)]
