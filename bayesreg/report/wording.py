"""A prior, and how a fit ended, in words."""

from typing import Any


def describe(prior: Any) -> str:
    """A prior on one line, with its values to three digits."""
    shown = [
        f"{name}={value:.3g}" if isinstance(value, int | float) else f"{name}=…"
        for name, value in prior.hyperparameters().items()
        if value is not None
    ]
    return f"{type(prior).__name__}({', '.join(shown)})"


def solver_verdict(fit: Any) -> str:
    result = fit.result_
    if result.saturated:
        return "The fit separates the classes, so the size of its coefficients is arbitrary. Use a prior."
    residual = f"optimality holds to {result.optimality_residual:.1g}"
    if not result.converged:
        return f"The solver has not converged: {residual}. Raise max_iter."
    if result.iterations == getattr(fit, "n_stages", None):
        return f"EM stopped after stage {result.iterations}, as n_stages asks: {residual}."
    return f"The solver converged: {residual}." + (" The radius binds." if result.constraint_active else "")
