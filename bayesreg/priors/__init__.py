"""Priors and penalties: the mathematics, written once for NumPy, numba and PyTensor."""
