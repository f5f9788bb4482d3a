"""Fits as tables: the summary of one, and the comparison of two."""
