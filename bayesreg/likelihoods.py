"""Likelihoods, as functions of the linear predictor. They never see X."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import special


class Likelihood(ABC):
    """The loss of one row: its negative log-likelihood at unit noise, less terms free of `eta`."""

    name: str

    @staticmethod
    @abstractmethod
    def formula(eta: Any, params: Any) -> tuple[Any, Any, Any]:
        """The loss and its first two derivatives in `eta`, where ``params[0]`` is the outcome."""

    @abstractmethod
    def mean(self, eta: Any) -> Any:
        """The expected outcome."""

    @abstractmethod
    def link(self, mean: Any) -> Any:
        """The inverse of `mean`."""

    def least_loss(self, y: np.ndarray) -> np.ndarray | float:
        """The loss of a perfect fit."""
        return 0.0

    def deviance(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Twice each row's loss beyond that of a perfect fit."""
        return 2 * (self.formula(eta, (y,))[0] - self.least_loss(y))

    @abstractmethod
    def check(self, y: np.ndarray) -> None:
        """Refuse outcomes for which the model is undefined."""


class Gaussian(Likelihood):
    name = "gaussian"

    @staticmethod
    def formula(eta: Any, params: Any) -> tuple[Any, Any, Any]:
        error = eta - params[0]
        return error * error / 2, error, 1.0 + 0.0 * error

    def mean(self, eta: Any) -> Any:
        return eta

    def link(self, mean: Any) -> Any:
        return mean

    def check(self, y: np.ndarray) -> None:
        """Any finite outcome will do."""


class Binomial(Likelihood):
    name = "binomial"

    @staticmethod
    def formula(eta: Any, params: Any) -> tuple[Any, Any, Any]:
        y = params[0]
        odds = np.exp(-np.abs(eta))  # of the less likely class, so it cannot overflow
        likelier = 1 / (1 + odds)
        mean = likelier * ((eta >= 0) + (eta < 0) * odds)
        return np.maximum(eta, 0.0) - y * eta + np.log(1 + odds), mean - y, odds * likelier * likelier

    def mean(self, eta: Any) -> Any:
        return special.expit(eta)

    def link(self, mean: Any) -> Any:
        return special.logit(mean)

    def check(self, y: np.ndarray) -> None:
        if not np.all((y == 0) | (y == 1)):
            raise ValueError("y must be 0 or 1 for family='binomial'. The classifiers take any two labels.")
        if np.ptp(y) == 0:
            raise ValueError("y has only one class among the rows with weight. Give rows of both classes.")


class Poisson(Likelihood):
    name = "poisson"

    @staticmethod
    def formula(eta: Any, params: Any) -> tuple[Any, Any, Any]:
        mean = np.exp(eta)
        return mean - params[0] * eta, mean - params[0], mean

    def mean(self, eta: Any) -> Any:
        return np.exp(eta)

    def link(self, mean: Any) -> Any:
        return np.log(mean)

    def least_loss(self, y: np.ndarray) -> np.ndarray:
        return y - special.xlogy(y, y)

    def check(self, y: np.ndarray) -> None:
        if y.min() < 0:
            raise ValueError("y has negative values, but family='poisson' models counts. Use 'gaussian'.")
        if y.max() == 0:
            raise ValueError(
                "y is 0 in every row, so the Poisson rate has no estimate. Give a positive count."
            )


FAMILIES = {likelihood.name: likelihood for likelihood in (Gaussian(), Binomial(), Poisson())}
