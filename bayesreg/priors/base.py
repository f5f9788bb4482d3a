"""What every penalty and prior can do, given its one formula."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from bayesreg.compiled import address
from bayesreg.priors.prox import prox_each, thresholds


class Penalty(BaseEstimator, ABC):
    """A concave, nondecreasing function of ``t = |coef|``.

    A subclass stores its constructor's arguments unchanged, the strength `lam` first, and writes
    `formula` with arithmetic and NumPy ufuncs. That formula is compiled into every solver::

        class Arctan(br.Penalty):
            def __init__(self, lam=None, width=1.0):
                self.lam, self.width = lam, width

            @staticmethod
            def formula(t, params):
                lam, width = params
                u = t / width
                slope = lam / (1 + u**2)
                return lam * width * np.arctan(u), slope, -2 * u * slope / (width * (1 + u**2))
    """

    #: The open interval in which each parameter must lie.
    ranges: ClassVar[dict[str, tuple[float, float]]] = {}

    @staticmethod
    @abstractmethod
    def formula(t: Any, params: Any) -> tuple[Any, Any, Any]:
        """Value, slope and curvature at ``t >= 0``, from the right. `params` follows the constructor."""

    def value(self, t: ArrayLike) -> Any:
        """The penalty at ``|t|``."""
        return self._evaluate(t, 0)

    def slope(self, t: ArrayLike) -> Any:
        """The first derivative at ``|t|``. For a prior it is ``E[1/v | t]``, the weight in EM's lasso."""
        return self._evaluate(t, 1)

    def curvature(self, t: ArrayLike) -> Any:
        """The second derivative at ``|t|``. For a prior it is ``-Var[1/v | t]``."""
        return self._evaluate(t, 2)

    def prox(self, z: ArrayLike, step: ArrayLike = 1.0) -> Any:
        """The global minimiser `b` of ``(b - z)**2 / (2 * step) + value(|b|)``."""
        z, step = np.broadcast_arrays(np.asarray(z, float), np.asarray(step, float))
        return prox_each(address(self.formula), self.params(), z.flatten(), step.flatten()).reshape(z.shape)[
            ()
        ]

    def threshold(self, step: ArrayLike = 1.0) -> Any:
        """The largest ``|z|`` for which ``prox(z, step)`` is zero."""
        steps = np.array(step, float)
        concavity = np.array([self.concavity()])
        found = thresholds(address(self.formula), self.params()[None], concavity, steps.reshape(1, -1))
        return found.reshape(steps.shape)[()]

    def concavity(self) -> float:
        """A bound on ``-curvature``. A finite one spares solvers the search for a second basin."""
        return np.inf

    def params(self) -> np.ndarray:
        """What `formula` takes. Every hyperparameter must have a value."""
        if unset := self.unset():
            raise ValueError(
                f"{type(self).__name__} has no value for {', '.join(unset)}. "
                "Give one, or use the prior_ of a fitted estimator."
            )
        self.check()
        params = np.array(list(self.hyperparameters().values()), float)
        if not self.formula.__module__.startswith("bayesreg."):
            with np.errstate(all="ignore"):
                _, slope, curvature = self.formula(np.geomspace(1e-6, 1e6, 25), params)
            if np.any(slope < -1e-12) or np.any(curvature > 1e-12):
                raise ValueError(
                    f"{type(self).__name__} must be concave and nondecreasing, as the solvers assume."
                )
        return params

    def hyperparameters(self) -> dict[str, Any]:
        """The parameters of `formula` by name, in its order."""
        code = type(self).__init__.__code__  # type: ignore[misc]
        return {name: getattr(self, name) for name in code.co_varnames[1 : code.co_argcount]}

    def unset(self) -> list[str]:
        """The hyperparameters left at None, which a fit learns."""
        return [name for name, value in self.hyperparameters().items() if value is None]

    def replace(self, **values: Any) -> Self:
        """A copy with some parameters changed."""
        changed = object.__new__(type(self))
        changed.__dict__ = {**vars(self), **values}
        return changed

    def check(self) -> None:
        """Refuse hyperparameters outside their range."""
        if not isinstance(self, Prior) and "lam" not in self.hyperparameters():
            raise TypeError(f"{type(self).__name__} must call its strength lam, which is what a path varies.")
        for name, value in self.hyperparameters().items():
            low, high = self.ranges.get(name, (0.0, np.inf) if name == "lam" else (-np.inf, np.inf))
            if value is None or (name == "lam" and value == 0):
                continue
            if not (isinstance(value, int | float | np.number) and low < value < high):
                raise ValueError(
                    f"{type(self).__name__} needs {name} to be a number between {low:g} and {high:g}, "
                    f"not {value!r}."
                )

    def _evaluate(self, t: ArrayLike, order: int) -> Any:
        t = np.abs(np.asarray(t, float))
        with np.errstate(all="ignore"):  # some slopes are infinite at zero
            return self.formula(t, self.params())[order] + np.zeros(t.shape)


class Prior(Penalty):
    """A scale mixture of Laplace distributions: ``coef | v ~ Laplace(0, v)``.

    As a penalty, its value is the negative log-density. A hyperparameter left at None is learned.
    """

    @abstractmethod
    def components(self) -> tuple[np.ndarray, np.ndarray]:
        """The scales `v` and their weights; a quadrature rule where `v` is continuous."""

    def logpdf(self, x: ArrayLike) -> Any:
        """The log-density."""
        return -self.value(x)

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        """Random draws."""
        rng = np.random.default_rng(random_state)
        return rng.laplace(0.0, self.draw_scales(size, rng))

    def draw_scales(self, size: Any, rng: np.random.Generator) -> Any:
        """Random draws of `v`."""
        scales, weights = self.components()
        return rng.choice(scales, size, p=weights)

    def to_pymc(self, name: str, **options: Any) -> Any:
        """This prior as a variable of the enclosing PyMC model.

        See `bayesreg.posterior.distributions.to_pymc` for the options.
        """
        from bayesreg.posterior.distributions import to_pymc

        return to_pymc(self, name, **options)
