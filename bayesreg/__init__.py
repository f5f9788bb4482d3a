"""Bayesian regularization: one prior, an exactly sparse mode and the full posterior.

Names load on first use, so that a MAP fit never waits for PyMC, ArviZ or Matplotlib.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "estimators.mode": ["MAPClassifier", "MAPRegressor"],
    "theory": ["check_mode", "normal_means", "sparse_eigenvalues"],
    "map.paths": ["oracle", "path"],
    "estimators.posterior": ["PosteriorClassifier", "PosteriorRegressor"],
    "posterior.models": ["linear_model", "logistic_model", "poisson_model"],
    "report.compare": ["compare"],
    "plots.paths": ["plot_cv", "plot_path", "plot_stages"],
    "plots.posterior": ["plot_compare", "plot_inclusion", "plot_prior_predictive"],
    "plots.priors": ["plot_prior"],
    "storage.netcdf": ["load"],
    "estimators.graph": ["MAPGraph"],
    "estimators.graph_posterior": ["PosteriorGraph"],
    "plots.graph": ["plot_graph"],
    "graph.model": ["graph_model"],
    "posterior.step": ["GibbsStep"],
    "priors.base": ["Penalty", "Prior"],
    "priors.mixtures": ["DoublePareto", "Laplace", "LaplaceMixture", "SpikeSlabLasso"],
    "priors.penalties": ["L0", "L1", "MCP", "SCAD", "SICA", "CappedL1", "LogShift", "Lp", "SmoothedLp"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
