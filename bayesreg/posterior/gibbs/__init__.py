"""An exact Gibbs sampler for regression under any Laplace mixture.

The modules, each built on those before it:

scalars     exact draws of single numbers
state       coefficients as a dense part plus a slab part
rows        the data, as a weighted Gaussian regression
sweep       move: each coefficient given the rest
tableau     a ridge regression whose columns come and go
selection   move: add, drop and swap slab parts
scales      move: the noise and the hyperparameters
moves       those three together
whitening   selection and scales again, with the dense parts integrated out
exchange    scales again, trading noise for dense parts when columns are very many
families    other likelihoods as Gaussian rows
corrected   the same by approximation, with a Metropolis correction
schedule    how often to make the expensive moves
chain       one chain
start       chains from a problem
record      stored draws and running moments
run         all the chains, in parallel, until they have converged
"""

from bayesreg.posterior.gibbs.run import sample

__all__ = ["sample"]
