"""From a fit onward: summaries, comparisons, plots, and going between mode and posterior."""

import io

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayesreg as br
from bayesreg.plots.text import label
from tests.cases import PENALTIES, PRIORS, simulate

AWKWARD = ["_lead", r"$x^ \oops$ <b>", "a name " * 12]


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def data():
    X, y, _ = simulate(n=120, p=60, signal=(1.0, -1.5, 0.8))
    return pd.DataFrame(X, columns=AWKWARD + [f"g{j}" for j in range(57)]).iloc[:, ::-1], y


@pytest.fixture(scope="module")
def fits(data):
    return br.MAPRegressor().fit(*data), br.PosteriorRegressor(chains=2, random_state=0).fit(*data)


def texts(ax):
    """All that is written on the figure, which must render."""
    ax.figure.savefig(io.BytesIO(), format="svg")
    return [text.get_text().replace(r"\$", "$") for text in ax.figure.findobj(plt.Text)]


def test_summary_leads_with_the_selected_by_size(fits):
    for fit in fits:
        table = fit.summary()
        assert table.index[:3].tolist() == [AWKWARD[k] for k in (1, 0, 2)]
        assert "selected 3 of 60 features" in repr(table) and "converged" in repr(table)
        assert "<b>" not in table._repr_html_() and "$x^" not in table._repr_html_()
        assert "showing the leading 2" in repr(fit.summary(max_rows=2))
    assert fits[0].summary()["coef"].tolist() == fits[0].coef_[[-2, -1, -3]].tolist()
    assert fits[1].summary()["selected"].tolist() == [True] * 3 + [False] * 7


def test_summary_says_when_em_was_stopped_on_purpose(data):
    fit = br.MAPRegressor(br.LogShift(0.05, 0.2), solver="em", n_stages=2)
    heading = repr(fit.fit(*data).summary())
    assert "EM stopped after stage 2" in heading and "converged" not in heading
    assert "converged" in repr(fit.set_params(n_stages=1000).fit(*data).summary())


def test_summary_says_when_counts_are_overdispersed():
    X, y, _ = simulate(n=600, p=3, family="poisson")
    post = br.PosteriorRegressor(br.Laplace(1.0), family="poisson", sampler="variational")
    assert "Poisson allows" not in repr(post.fit(X, y).summary())
    assert "Poisson allows" in repr(post.fit(X, 8 * y).summary())
    assert post.dispersion_ == pytest.approx(8, rel=0.15)
    assert "Poisson allows" not in repr(post.fit(X, 8 * y, sample_weight=1 / post.dispersion_).summary())


def test_summary_of_an_empty_fit_is_its_heading(data):
    text = repr(br.MAPRegressor(br.L1(100.0)).fit(*data).summary())
    assert "selected 0 of 60" in text and "Empty" not in text


def test_compare_gives_arvizs_numbers_and_the_disagreements(data, fits):
    post, lasso = fits[1], br.MAPRegressor(br.L1(0.08)).fit(*data)
    table = br.compare(lasso, post, prob=0.8)
    assert table.index.tolist() == data[0].columns.tolist()
    columns = ["mean", "sd", "ess_bulk", "r_hat"]
    expected = az.summary(post.idata_, var_names=["coef"], round_to=12)[columns]
    np.testing.assert_allclose(table[columns], expected, rtol=1e-3)
    draws = post.idata_.posterior["coef"].to_numpy()
    inside = (table["hdi_low"].to_numpy() <= draws) & (draws <= table["hdi_high"].to_numpy())
    np.testing.assert_allclose(inside.mean(axis=(0, 1)), 0.8, atol=0.005)
    assert table["mode"].tolist() == lasso.coef_.tolist()
    assert (
        table["disagree"].any() and table["disagree"].tolist() == (lasso.support_ != post.support_).tolist()
    )
    assert set(table.loc[table["disagree"], "selected_by"]) == {"mode"}
    empty = br.compare(br.MAPRegressor(br.L1(100.0)).fit(*data), post)
    assert empty["mode_in_hdi"].tolist() == (~post.support_).tolist()
    assert "The priors differ" in repr(table) and not table.attrs["same_prior"]


def test_compare_refuses_unlike_fits(data, fits):
    (X, y), (fit, post) = data, fits
    with pytest.raises(TypeError, match="a mode and then a posterior"):
        br.compare(post, fit)
    with pytest.raises(ValueError, match="only one has 'g56'"):
        br.compare(br.MAPRegressor().fit(X.iloc[:, 1:], y), post)
    with pytest.raises(ValueError, match="order differs"):
        br.compare(br.MAPRegressor().fit(X.iloc[:, ::-1], y), post)
    with pytest.raises(ValueError, match="binomial and gaussian"):
        br.plot_compare(br.MAPClassifier().fit(X, y > 0), post)


def test_mode_and_posterior_under_the_very_same_prior(data, fits):
    (X, y), (fit, post) = data, fits
    mode = post.to_mode()
    assert mode.coef_.tolist() == br.MAPRegressor(post.prior_, sigma=post.sigma_).fit(X, y).coef_.tolist()
    assert br.compare(mode, post).attrs["same_prior"] and mode.predict(X).shape == (120,)
    sampled = fit.to_posterior(X, y, chains=2, random_state=0)
    assert br.compare(fit, sampled).attrs["same_prior"] and sampled.sigma_ == fit.sigma_
    with pytest.raises(TypeError, match="does not keep its data"):
        fit.to_posterior()


def test_to_mode_keeps_labels_weights_offset_and_factors():
    X, y, _ = simulate(n=60, p=4, family="binomial")
    labels, rows = np.where(y > 0, "yes", "no"), {"sample_weight": np.arange(60) % 3, "offset": X[:, 0]}
    options = {"prior": br.Laplace(0.3), "penalty_factor": [1, 0, 2, 1], "standardize": False}
    mode = br.PosteriorClassifier(sampler="variational", **options).fit(X, labels, **rows).to_mode()
    direct = br.MAPClassifier(**options).fit(X, labels, **rows)
    assert mode.coef_.tolist() == direct.coef_.tolist()
    assert mode.predict(X, X[:, 0]).tolist() == direct.predict(X, X[:, 0]).tolist()
    with pytest.raises(ValueError, match="offset"):
        mode.to_posterior(X, labels, sampler="variational")


def test_plot_compare_picks_the_features_that_matter(fits):
    given = plt.subplots()[1]
    assert br.plot_compare(*fits, max_features=5, ax=given) is given
    labels = [tick.get_text() for tick in given.get_yticklabels()]
    assert len(labels) == 5 and labels[1] == "_lead" and "…" in labels[2] and AWKWARD[1] in texts(given)
    (modes,) = [line for line in given.lines if line.get_label() == "mode"]
    assert modes.get_xdata().tolist() == fits[0].coef_[[-2, -1, -3]].tolist()


def test_plot_compare_standardises_unlike_units(data):
    X, y = data[0] * np.geomspace(1, 1e9, 60), data[1]
    post = br.PosteriorRegressor(sampler="variational").fit(X, y)
    ax = br.plot_compare(post.to_mode(), post)
    assert ax.get_xlabel().startswith("standardised") and -2.5 < ax.get_xlim()[0] < -1.2


def test_long_names_leave_room_for_the_data(data):
    X = data[0].add_suffix("W" * 40)
    fit, post = (
        br.MAPRegressor().fit(X, data[1]),
        br.PosteriorRegressor(sampler="variational").fit(X, data[1]),
    )
    for ax in (br.plot_path(fit), br.plot_inclusion(post), br.plot_compare(fit, post)):
        ax.figure.draw_without_rendering()
        assert ax.bbox.width / ax.figure.dpi > 4.5
    assert " – " in label("a" * 40 + " – " + "b" * 40)


def test_plots_of_a_posterior(data, fits):
    ax = br.plot_inclusion(fits[1], max_features=6)
    assert [bar.get_width() for bar in ax.patches][:3] == pytest.approx([1, 1, 1], abs=0.01)
    assert AWKWARD[1] in texts(ax)
    draws = fits[1].prior_predictive(*data, draws=50)
    points = br.plot_prior_predictive(draws).collections[0].get_offsets()
    np.testing.assert_array_equal(np.c_[points[:, 0].round(), points[:, 1]], draws.iloc[:, :2])


def test_plots_of_a_mode(data, fits):
    tuned, staged = br.MAPRegressor(br.MCP()).fit(*data), br.MAPRegressor(br.MCP(0.2), solver="em").fit(*data)
    bare = br.plot_path(br.path(*data, br.L1()), names=data[0].columns)
    for ax in (br.plot_path(fits[0]), br.plot_path(tuned), br.plot_stages(staged), bare):
        assert set(AWKWARD[:2]) <= set(texts(ax))
    assert br.plot_cv(tuned).lines[1].get_xdata() == pytest.approx(tuned.prior_.lam)
    with pytest.raises(ValueError, match="solver='em'"):
        br.plot_stages(tuned)


def test_plots_of_priors_and_penalties():
    for kind, curve in [("density", lambda prior, x: np.exp(prior.logpdf(x))), ("slope", br.Prior.slope)]:
        for prior, line in zip(PRIORS, br.plot_prior(*PRIORS, kind=kind).lines, strict=True):
            np.testing.assert_allclose(line.get_ydata(), curve(prior, line.get_xdata()))
    x, y = br.plot_prior(br.L1(0.5), kind="threshold").lines[0].get_data()
    np.testing.assert_allclose(y, np.sign(x) * np.maximum(np.abs(x) - 0.5, 0), atol=1e-9)
    assert "MCP(lam=0.1, gamma=3)" in texts(br.plot_prior(*PENALTIES[:3], limit=1.0))
    with pytest.raises(ValueError, match="no density"):
        br.plot_prior(br.L1(0.5), kind="density")
