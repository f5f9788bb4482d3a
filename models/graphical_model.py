"""A Gaussian graphical model with a spike-and-slab lasso on its edges (BAGUS), on five measurements of wine.

Gan, Narisetty and Liang (2019), "Bayesian regularization for graphical models with unequal shrinkage",
Journal of the American Statistical Association 114, 1218-1231.

This is `br.graph_model` written out. NUTS copes with so few nodes and so wide a spike; beyond that, use
`br.PosteriorGraph`, which samples the same density.
"""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from sklearn.datasets import load_wine

import bayesreg as br

X = load_wine(as_frame=True).data[["alcohol", "malic_acid", "ash", "magnesium", "proline"]]
X = (X - X.mean()) / X.std(ddof=0)
prior = br.SpikeSlabLasso(spike_scale=0.05, slab_scale=0.5, slab_prob=0.5)
rows, columns = np.triu_indices(X.shape[1], 1)

with pm.Model(coords={"node": X.columns, "edge": X.columns[rows] + " – " + X.columns[columns]}) as model:
    precision = prior.to_pymc("precision", dims="edge")  # each edge once
    diagonal = pm.Exponential("diagonal", 0.05, dims="node", initval=np.full(X.shape[1], 5.0))
    upper = pt.zeros((X.shape[1], X.shape[1]))[rows, columns].set(precision)
    # The density is zero wherever this matrix is not positive definite.
    pm.MvNormal(
        "X", pm.Flat("mean", dims="node"), tau=upper + upper.T + pt.diag(diagonal), observed=X.to_numpy()
    )


def sample(draws=1000, **options):
    return pm.sample(draws, model=model, random_seed=0, **options)


if __name__ == "__main__":
    print(az.summary(sample(), var_names=["precision"]))
    print(br.compare(br.MAPGraph(prior).fit(X), br.PosteriorGraph(prior, random_state=0).fit(X)))
