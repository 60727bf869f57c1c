"""How well scores rank anomalous samples above normal ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from oddspike.errors import OddspikeError


@dataclass(frozen=True, eq=False)
class Ranking:
    """How many anomalous and normal samples have each score, from the highest score down.

    Samples with equal scores pass a threshold together, as in scikit-learn. Axes before the last
    hold separate rankings, such as bootstrap resamples; every figure then has those axes.
    """

    positives: np.ndarray
    negatives: np.ndarray

    @classmethod
    def of(cls, labels: ArrayLike, scores: ArrayLike) -> "Ranking":
        """Rank samples, among which both classes must occur."""
        anomalous, values = np.asarray(labels, bool), np.asarray(scores, np.float64)
        if anomalous.shape != values.shape:
            raise OddspikeError(f"there are {anomalous.size} labels, but {values.size} scores.")
        if not np.isfinite(values).all():
            raise OddspikeError("scores must be finite numbers.")
        if anomalous.all() or not anomalous.any():
            raise OddspikeError("ranking needs both anomalous and normal samples.")
        levels, level = np.unique(-values.ravel(), return_inverse=True)
        positives = np.bincount(level[anomalous.ravel()], minlength=len(levels))
        return cls(positives, np.bincount(level) - positives)

    def roc_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """False- and true-positive rates, from (0, 0) to (1, 1)."""
        false, true = self._passing()
        return false / false[..., -1:], true / true[..., -1:]

    def precision_recall_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Precision and recall, by rising recall. Precision is 1 where nothing passes."""
        false, true = self._passing()
        passing = false + true
        return np.where(passing > 0, true / np.maximum(passing, 1), 1.0), true / true[..., -1:]

    def auroc(self) -> np.ndarray:
        """The chance that an anomalous sample outranks a normal one; a tie counts half."""
        false, true = self.roc_curve()
        return (np.diff(false) * (true[..., 1:] + true[..., :-1])).sum(-1) / 2

    def average_precision(self) -> np.ndarray:
        """Precision, weighted by each step in recall, without interpolation."""
        precision, recall = self.precision_recall_curve()
        return (np.diff(recall) * precision[..., 1:]).sum(-1)

    def eer(self) -> np.ndarray:
        """The equal error rate: where the ROC curve's segments cross the falling diagonal."""
        false, true = self.roc_curve()
        gap = false + true - 1
        after = (gap >= 0).argmax(-1)[..., None]
        gap_0, gap_1, false_0, false_1 = (
            np.take_along_axis(values, at, -1)[..., 0]
            for values in (gap, false)
            for at in (after - 1, after)
        )
        return false_0 + (false_1 - false_0) * gap_0 / (gap_0 - gap_1)

    def best_f1(self) -> np.ndarray:
        """The highest F1 that any threshold gives."""
        false, true = self._passing()
        return (2 * true / (true + false + true[..., -1:])).max(-1)

    def best_accuracy(self) -> np.ndarray:
        """The highest share of right decisions that any threshold gives."""
        false, true = self._passing()
        n_false, n_true = false[..., -1], true[..., -1]
        return ((true - false).max(-1) + n_false) / (n_false + n_true)

    def _passing(self) -> tuple[np.ndarray, np.ndarray]:
        """Normal and anomalous samples that pass as the threshold falls, starting from none."""
        none = np.zeros((*self.positives.shape[:-1], 1))
        return (
            np.concatenate([none, self.negatives], -1).cumsum(-1),
            np.concatenate([none, self.positives], -1).cumsum(-1),
        )


def auroc(labels: ArrayLike, scores: ArrayLike) -> float:
    """The area under the ROC curve."""
    return float(Ranking.of(labels, scores).auroc())


def decision_metrics(labels: ArrayLike, decisions: ArrayLike) -> dict[str, float | None]:
    """Precision, recall, F1 and accuracy of yes-or-no decisions; None where they are 0 of 0."""
    truth, said = np.asarray(labels, bool), np.asarray(decisions, bool)
    hits = (truth & said).sum()
    return {
        "precision": share(hits, said.sum()),
        "recall": share(hits, truth.sum()),
        "f1": share(2 * hits, said.sum() + truth.sum()),
        "accuracy": share((truth == said).sum(), truth.size),
    }


def share(part: float, whole: float) -> float | None:
    """A ratio that is None, not NaN, when there is nothing to divide by."""
    return float(part / whole) if whole else None
