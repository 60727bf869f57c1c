import numpy as np
import pytest
from scipy.optimize import brentq
from sklearn import metrics as sk

from oddspike.errors import OddspikeError
from oddspike.metrics import Ranking, auroc, decision_metrics


def sample(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 200)
    labels = rng.random(n) < rng.uniform(0.05, 0.95)
    labels[:2] = True, False
    steps = rng.choice([0, 1, 4, 1e9])  # from all tied to none
    return labels, np.round((rng.normal(size=n) + labels * rng.normal(0, 2)) * steps)


@pytest.mark.parametrize("seed", range(40))
def test_everything_matches_scikit_learn(seed):
    labels, scores = sample(seed)
    ranking = Ranking.of(labels, scores)
    fpr, tpr, _ = sk.roc_curve(labels, scores, drop_intermediate=False)
    precision, recall, _ = sk.precision_recall_curve(labels, scores)
    np.testing.assert_allclose(ranking.roc_curve(), [fpr, tpr])
    np.testing.assert_allclose(ranking.precision_recall_curve(), [precision[::-1], recall[::-1]])
    assert auroc(labels, scores) == pytest.approx(sk.roc_auc_score(labels, scores))
    assert ranking.average_precision() == pytest.approx(sk.average_precision_score(labels, scores))
    eer = brentq(lambda x: 1 - x - np.interp(x, fpr, tpr), -1e-9, 1 + 1e-9)
    assert ranking.eer() == pytest.approx(eer, abs=1e-8)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    assert ranking.best_f1() == pytest.approx(f1.max())
    accuracy = max(((scores >= level) == labels).mean() for level in [*scores, np.inf])
    assert ranking.best_accuracy() == pytest.approx(accuracy)


@pytest.mark.parametrize("seed", range(5))
def test_decisions_match_scikit_learn(seed):
    labels, scores = sample(seed)
    said = scores >= np.median(scores)
    expected = {
        name: getattr(sk, f"{name}_score")(labels, said)
        for name in ("precision", "recall", "f1", "accuracy")
    }
    assert decision_metrics(labels, said) == pytest.approx(expected)


def test_stacked_rankings_are_scored_one_by_one():
    counts = np.random.default_rng(0).integers(0, 3, (2, 6, 20))
    for metric in (Ranking.auroc, Ranking.eer, Ranking.average_precision, Ranking.best_f1):
        alone = [metric(Ranking(*counts[:, i])) for i in range(6)]
        np.testing.assert_allclose(metric(Ranking(*counts)), alone)


def test_nothing_of_nothing_is_none():
    assert decision_metrics([0, 0], [0, 0]) == {
        "precision": None,
        "recall": None,
        "f1": None,
        "accuracy": 1.0,
    }


@pytest.mark.parametrize(
    ("labels", "scores", "cause"),
    [([1, 1], [0, 1], "both"), ([], [], "both"), ([0, 1], [0, np.nan], "finite"), ([0], [], "1 l")],
)
def test_what_cannot_be_ranked_is_refused(labels, scores, cause):
    with pytest.raises(OddspikeError, match=cause):
        Ranking.of(labels, scores)
