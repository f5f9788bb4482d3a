"""The sparse mode and the full posterior of one regression, side by side.

The data are the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004), as scikit-learn ships
them: ten measurements of 442 patients, to which their 45 pairwise products are added.
"""

from sklearn.datasets import load_diabetes
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import bayesreg as br

X, y = load_diabetes(return_X_y=True, as_frame=True)
products = PolynomialFeatures(interaction_only=True, include_bias=False)
X = make_pipeline(StandardScaler(), products).set_output(transform="pandas").fit_transform(X)
X.columns = X.columns.str.replace(" ", " × ")

fit = br.MAPRegressor().fit(X, y)
post = br.PosteriorRegressor(random_state=0).fit(X, y)

print(br.compare(fit, post).nlargest(12, "inclusion_prob"))
br.plot_compare(fit, post, max_features=14).figure.savefig("comparison.png", dpi=130)
print("Saved comparison.png")
