"""Which draws are anomalous (Eq. 2–4 of ANTShapes), and how a crowd shows them (Eq. 5–6).

An agent is a class ``g`` and sixteen standard normal draws ``z``. Its class has the share ``w``
and ``k`` counted axes, over which ``d² = Σz²``. SFₖ is the upper tail of χ² with k degrees.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from oddspike.errors import OddspikeError
from oddspike.simulator.description.groups import BEHAVIOURS
from oddspike.simulator.description.settings import Labels

N_AXES = 16
AXES = {name: slice(3 * i, min(3 * i + 3, N_AXES)) for i, name in enumerate(BEHAVIOURS)}
JOINT = "statistical"
_MAX_DRAWS = 20_000


def log_chi2_tail(x: ArrayLike, k: int) -> np.ndarray:
    """ln SFₖ(x), from its finite series, which does not underflow however large x is."""
    from scipy.special import gammaln, log_ndtr, xlogy

    x = np.maximum(x, 0.0)
    total = np.log(2) + log_ndtr(-np.sqrt(x)) if k % 2 else np.where(x > 0, -np.inf, 0.0)
    for power in np.arange(k % 2 / 2, k / 2):
        total = np.logaddexp(total, xlogy(power, x / 2) - x / 2 - gammaln(power + 1))
    return np.minimum(total, 0.0)


def _score_tail(score: np.ndarray, shares: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """The log chance that an agent's ``d² - 2 ln w`` is at least this score."""
    classes, n = np.unique(np.column_stack([shares, degrees]), axis=0, return_counts=True)
    terms = [
        np.log(w * m) + log_chi2_tail(score + 2 * np.log(w), int(k))
        for (w, k), m in zip(classes, n, strict=True)
    ]
    return np.minimum(np.logaddexp.reduce(terms), 0.0)


def _calibrated(z: np.ndarray, g: int, shares: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """p = Σₕ wₕ SFₖ(d² + 2 ln(wₕ / w_g)), which is uniform over the agents."""
    return _score_tail((z * z).sum(axis=-1) - 2 * np.log(shares[g]), shares, degrees)


def _paper(z: np.ndarray, g: int, shares: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Fisher's method on one-sided CDF values, times the class's share."""
    from scipy.special import log_ndtr

    return np.log(shares[g]) + log_chi2_tail(-2 * log_ndtr(z).sum(axis=-1), 2 * degrees[g])


def _program(z: np.ndarray, g: int, shares: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """SFₖ(d²), times the class's share."""
    return np.log(shares[g]) + log_chi2_tail((z * z).sum(axis=-1), degrees[g])


RULES: dict[str, Callable[[np.ndarray, int, np.ndarray, np.ndarray], np.ndarray]] = {
    "calibrated": _calibrated,
    "paper": _paper,
    "program": _program,
}


def crowd_curve(z: np.ndarray, dead_zone: float) -> np.ndarray:
    """Eq. 5: zero within ± ``dead_zone``, and beyond it the signed cube of the excess."""
    return np.sign(z) * np.maximum(np.abs(z) - dead_zone, 0) ** 3


class Population:
    """Draws a group's agents and labels them.

    Drawing and crowd shaping always go by the calibrated rule, so ``labels.rule`` changes no event.
    """

    def __init__(self, weights: np.ndarray, counted: np.ndarray, labels: Labels) -> None:
        """Set up the tests.

        Args:
            weights: each class's relative frequency, (classes,).
            counted: (classes, 16): which axes count and have a σ above 0.
            labels: the rule, its threshold and the crowd shaping.
        """
        self.shares, self._labels = weights / weights.sum(), labels
        self.tests: dict[str, np.ndarray] = {}
        """The counted axes of each test that an agent must pass, for each class."""
        for name, axes in AXES.items() if labels.test == "each" else [(JOINT, slice(None))]:
            if counted[:, axes].any():
                self.tests[name] = np.zeros_like(counted)
                self.tests[name][:, axes] = counted[:, axes]
        if not self.tests and self.shares.min() <= labels.threshold:
            self.tests[JOINT] = counted

    def log_p(self, g: int, z: np.ndarray) -> dict[str, np.ndarray]:
        """Each test's ln p under the scenario's rule, for one agent or many of a class."""
        rule = RULES[self._labels.rule]
        return {
            name: rule(z[..., axes[g]], g, self.shares, axes.sum(axis=1))
            for name, axes in self.tests.items()
        }

    def draw_free(self, rng: np.random.Generator) -> tuple[int, np.ndarray]:
        """A class index and its sixteen draws, which may be anomalous."""
        return int(rng.choice(len(self.shares), p=self.shares)), rng.standard_normal(N_AXES)

    def draw_normal(self, rng: np.random.Generator) -> tuple[int, np.ndarray]:
        """Redraw until an agent passes every test."""
        for _ in range(_MAX_DRAWS):
            g, z = self.draw_free(rng)
            if all(z[a[g]] @ z[a[g]] < self._critical[name][g] for name, a in self.tests.items()):
                return g, z
        raise OddspikeError("labels.threshold: hardly any agent is normal. Lower it.")

    def draw_outlier(
        self, g: int, z: np.ndarray, test: str, rng: np.random.Generator
    ) -> np.ndarray:
        """Redraw one test's axes from the tail that fails it."""
        from scipy.special import chdtrc, chdtri

        axes, z = self.tests[test][g], z.copy()
        tail = chdtrc(axes.sum(), self._critical[test][g] * (1 + 1e-9)) * (1 - rng.random())
        z[axes] *= np.sqrt(chdtri(axes.sum(), tail)) / np.linalg.norm(z[axes])
        return z

    def crowd_shaped(self, g: int, z: np.ndarray) -> np.ndarray:
        """Eq. 6: the draws after crowd shaping.

        The calibrated dead zone is the ball that passes each test; other axes are left as drawn.
        """
        labels, crowd = self._labels, z.copy()
        if labels.dead_zone == "paper":
            crowd = crowd_curve(z, labels.threshold)
        else:
            for name, axes in self.tests.items():
                radius = np.hypot.reduce(z[axes[g]], initial=1e-30)
                dead_zone = np.sqrt(self._critical[name][g])
                crowd[axes[g]] *= crowd_curve(radius, dead_zone) / radius
        return labels.fuzziness * z + (1 - labels.fuzziness) * crowd

    @cached_property
    def _critical(self) -> dict[str, np.ndarray]:
        """For each test and class, the d² at which the calibrated p falls to the threshold."""
        critical = {}
        for name, axes in self.tests.items():
            low, high = 0.0, 4000.0
            for _ in range(8):
                scores = np.linspace(low, high, 65)
                log_p = _score_tail(scores, self.shares, axes.sum(axis=1))
                first = int(np.argmax(log_p <= np.log(self._labels.threshold)))
                low, high = scores[max(first - 1, 0)], scores[first]
            critical[name] = np.maximum(high + 2 * np.log(self.shares), 0)
        return critical
