import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from partwise.model.appearance.whitening import Background


def test_a_template_scores_the_log_likelihood_ratio_of_two_gaussians():
    rng = np.random.default_rng(0)
    samples, part = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 3)) + 2, rng.normal(size=3)
    covariance = np.cov(samples.T, bias=True)
    covariance += 0.2 * np.diag(covariance).mean() * np.eye(3)
    template, unseen = Background(samples, 0.2).templates(np.array([[*(4 * part), 4], [0] * 4]))
    tried = rng.normal(size=(5, 3))
    ours, theirs = (
        multivariate_normal(m, covariance).logpdf(tried) for m in (part, samples.mean(0))
    )
    assert_allclose(tried @ template[:-1] + template[-1], ours - theirs, atol=1e-4)
    assert not unseen.any()
