"""Gaussian graphical models: the mode and the posterior of a sparse precision matrix."""
