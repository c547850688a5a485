import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from river import linear_model, optim
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

from detector.classifiers import CLASSIFIERS, ModelSettings

every = pytest.mark.parametrize("name", CLASSIFIERS)


def sample(seed, rows=600):
    random = np.random.default_rng(seed)
    crash = np.arange(rows) % 4 == 0
    x = random.normal(size=(rows, 6)) @ np.random.default_rng(0).normal(size=(6, 6))
    x[crash] = 1.3 * x[crash] + 4
    return (x - x.mean(axis=0)) / x.std(axis=0), crash


def fit(name, x, crash):
    return CLASSIFIERS[name].fit(x, crash, options=ModelSettings().options()[name], seed=0)


def with_gaps(x):
    return np.where(np.random.default_rng(0).random(x.shape) < 0.25, np.nan, x)


@every
@pytest.mark.parametrize("spoil", [lambda x: x, with_gaps])
def test_higher_means_more_likely_a_crash(name, spoil):
    (x, crash), (unseen, truth) = sample(1), sample(2)
    assert roc_auc_score(truth, fit(name, spoil(x), crash).score(spoil(unseen))) > 0.8


@every
def test_a_batch_equals_one_by_one_and_scoring_changes_nothing(name):
    classifier, x = fit(name, *sample(1)), with_gaps(sample(2, 80)[0])
    saved, given = classifier.model_dump_json(), x.copy()
    assert_allclose(classifier.score(x), [classifier.score(row[None])[0] for row in x], atol=1e-12)
    assert classifier.model_dump_json() == saved
    assert_array_equal(x, given)


@every
def test_saving_and_loading_change_nothing(name):
    x, crash = sample(1)
    classifier = fit(name, x, crash)
    loaded = CLASSIFIERS[name].model_validate_json(classifier.model_dump_json())
    assert_array_equal(loaded.score(x), classifier.score(x))
    assert_array_equal(fit(name, x, crash).score(x), classifier.score(x))


@every
@pytest.mark.parametrize("shape", ["flat", "all flat", "copied", "wide", "absent"])
def test_degenerate_features_never_stop_it(name, shape):
    x, crash = sample(1, 40)
    x = {
        "flat": x * [0, 1, 1, 1, 1, 1],
        "all flat": x * 0,
        "copied": np.hstack([x, x]),
        "wide": np.tile(x, 20),
        "absent": x * [np.nan, 1, 1, 1, 1, 1],
    }[shape]
    assert np.isfinite(fit(name, x, crash).score(np.vstack([x, x + 50]))).all()


REFERENCES = {
    "naive_bayes": lambda: GaussianNB(priors=[0.5, 0.5], var_smoothing=0.05),
    "qda": lambda: QuadraticDiscriminantAnalysis(priors=[0.5, 0.5], reg_param=0.05),
}


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("kept", [slice(None), slice(2, 5)])
@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_scikit_learn_on_the_features_present(name, kept, seed):
    (x, crash), (unseen, _) = sample(seed), sample(seed + 10)
    control, risky = REFERENCES[name]().fit(x[:, kept], crash).predict_log_proba(unseen[:, kept]).T
    gappy = np.full_like(unseen, np.nan)
    gappy[:, kept] = unseen[:, kept]
    assert_allclose(fit(name, x, crash).score(gappy), risky - control, atol=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_kmeans_agrees_with_scikit_learn(seed):
    (x, crash), (unseen, _) = sample(seed), sample(seed + 10)
    reference = KMeans(2, n_init=10, random_state=0).fit(x)
    risky = np.argmax([crash[reference.labels_ == cluster].mean() for cluster in (0, 1)])
    squared = reference.transform(unseen) ** 2
    scores = fit("kmeans", x, crash).score(unseen)
    assert_allclose(scores, (squared[:, 1 - risky] - squared[:, risky]) / 2, atol=1e-8)
    assert_array_equal(scores > 0, reference.predict(unseen) == risky)


def test_online_carries_on_as_one_river_model_would():
    x, crash = sample(1, 40)
    ours = CLASSIFIERS["online"](weights=[0] * 6, intercept=0, learning_rate=0.1, l2=0.01)
    ours = ours.learn(x[:20], crash[:20]).learn(x[20:], crash[20:])
    river = linear_model.LogisticRegression(optim.SGD(0.1), l2=0.01, intercept_lr=0.1)
    rows = [dict(enumerate(row)) for row in x.tolist()]
    for row, label in zip(rows, crash.tolist(), strict=True):
        river.learn_one(row, label, w=1 if label else 1 / 3)
    assert_allclose(
        1 / (1 + np.exp(-ours.score(x))), [river.predict_proba_one(r)[True] for r in rows]
    )
