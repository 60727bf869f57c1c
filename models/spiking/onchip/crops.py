"""Training examples: what one cell of the network sees of normal or of distorted activity."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from oddspike.models.spiking.encoding import QUIET_BINS, Encoder, Encoding
from oddspike.models.spiking.onchip.warping import BAND, NOISE_RUN, PIECE, SIDE, render
from oddspike.models.spiking.scene import require_activity, spread_over
from oddspike.models.spiking.slopes import slopes_us
from oddspike.models.spiking.synthetic import ANOMALIES, FINE_ANOMALIES, Rng, direction, slight
from oddspike.recording import Recording

_DRAWS = FINE_ANOMALIES | ANOMALIES
KINDS = tuple(_DRAWS)
"""The last kind mixes two others."""
NORMAL = -1
_SUDDEN = [KINDS.index(kind) for kind in ("faster", "slower", "backwards")]
_PARTLY = [KINDS.index(kind) for kind in ("faster", "slower", "turned", "veering", "pushed")]
_MAX_ONSETS = 6_000_000
_POOL = 300
"""How many distortions of each kind are drawn, once."""
_SPREAD, _MAX_DRIFT, _SHORT_S = 0.05, 0.3, 7.0
_EXACT_SHARE, _OVERLAID_SHARE, _SUDDEN_SHARE, _PARTLY_SHARE = 0.3, 0.04, 0.3, 0.3
_OFF_CENTRE_PX, _ASIDE_SHARE, _ANYWHERE_SHARE = 4, 0.45, 0.14
_MAX_SPECKLES, _SPECKLED_SHARE, _SPECKLED_ANYWHERE_SHARE = 500, 0.02, 0.4


class Batch(NamedTuple):
    """Crops, of which the first half are normal."""

    offsets: np.ndarray
    """Crop ``i`` holds ``spikes[offsets[i]:offsets[i + 1]]``."""
    spikes: np.ndarray
    """For each spike, its row, column and channel."""
    centres: np.ndarray
    """For each crop, its x and y in the view."""
    kinds: np.ndarray
    """For each crop, an index into ``KINDS``, or ``NORMAL``."""


class CropSampler:
    """Draws crops from the onsets of normal recordings."""

    def __init__(self, normal: Sequence[Recording], encoding: Encoding, seed: int) -> None:
        height, width = encoding.view
        self._size, self._memory = np.array([width, height]), encoding.age_edges[-1]
        halves = np.arange(2 * self._memory) / 2
        self._age_of = np.searchsorted(encoding.age_edges, halves, "right") - 1
        times, onsets, spans, start = [], [], [], 0.0
        for recording in spread_over(normal):
            found = Encoder(encoding).onsets(recording.events)
            reach_us = (QUIET_BINS - 1.0) * encoding.time_bin_us
            slopes = slopes_us(found, height, width, reach_us) / encoding.time_bin_us
            onsets.append(np.column_stack([found[:, :2], slopes, found[:, 3]]).astype(np.float32))
            times.append(start + found[:, 2] / encoding.time_bin_us)
            spans.append((start, start + recording.duration_us / encoding.time_bin_us))
            start = spans[-1][1] + 10 * self._memory  # no crop reaches across that gap
            if sum(map(len, times)) > _MAX_ONSETS:
                break
        require_activity(sum(map(len, times)))
        rows = np.concatenate(onsets)
        band = (rows[:, 1] // BAND).astype(np.int16)
        order = np.argsort(band, kind="stable")
        self._times, self._onsets = np.concatenate(times)[order], rows[order]
        self._bands = np.searchsorted(band[order], np.arange(height // BAND + 2))
        self._spans = np.array(spans)
        self.duration_s = float(np.diff(self._spans).sum()) * encoding.time_bin_us / 1e6
        # A short recording shows few of the positions at which normal things may happen.
        drift = _MAX_DRIFT * min(_SHORT_S / self.duration_s, 1) ** 1.5
        rng = np.random.default_rng(seed)
        self._pool = np.zeros((2 * len(KINDS), _POOL), PIECE)
        for kind, pool in zip_longest(KINDS, self._pool):
            for piece in pool:
                _draw_distortion(piece, rng, kind, drift)
        self._pool["ages"] = 0, len(halves) - 1
        self._noise = rng.random(16 * NOISE_RUN, np.float32)

    def draw(self, rng: Rng, n_crops: int) -> Batch:
        """Half of the crops are normal, and the others show a random kind of anomaly."""
        kinds = rng.integers(len(KINDS), size=n_crops)
        kinds[: n_crops // 2] = NORMAL
        pieces = self._pieces(rng, kinds)
        pieces["crop"] = np.arange(n_crops)
        centres = pieces["source"] + np.rint(pieces["shift"] * self._size).astype(int)
        # Reflecting at the border keeps the distance that was moved, where clipping would not.
        centres = np.clip(self._size - abs(self._size - abs(centres)), 0, self._size)
        pieces["centre"] = centres
        added = _doubles_and_holes(rng, pieces), _normal_parts(rng, pieces, kinds)
        overlaid = np.flatnonzero(rng.random(n_crops) < _OVERLAID_SHARE)
        others = self._pieces(rng, np.full(len(overlaid), NORMAL), near=centres[overlaid])
        others["crop"], others["centre"] = overlaid, centres[overlaid]
        pieces = np.concatenate([pieces, *added, others], dtype=PIECE)
        pieces = pieces[np.argsort(pieces["crop"], kind="stable")]
        pieces["noise_at"] = rng.integers(len(self._noise) - NOISE_RUN, size=len(pieces))
        recorded = self._times, self._onsets, self._bands, self._age_of, self._size
        return Batch(*render(pieces, *recorded, self._noise), centres, kinds)

    def _pieces(self, rng: Rng, kinds: np.ndarray, near: np.ndarray | None = None) -> np.ndarray:
        """Pieces around random onsets or, for some normal ones, anywhere at any time."""
        n, memory = len(kinds), self._memory
        rows = np.where(kinds == NORMAL, -1 - rng.integers(len(KINDS), size=n), kinds)
        pieces = self._pool[rows, rng.integers(_POOL, size=n)]
        chosen = rng.integers(len(self._times), size=n)
        if near is not None:
            candidates = rng.integers(len(self._times), size=(n, 30))
            distance = abs(self._onsets[candidates, :2] - near[:, None]).max(axis=2)
            chosen = candidates[np.arange(n), distance.argmin(axis=1)]
        at = self._times[chosen]
        # A cell answers for what is at its centre, and must stay silent for what is at its edge.
        aside = (kinds == NORMAL) & (rng.random(n) < _ASIDE_SHARE)
        reach = np.where(aside, SIDE / 2, _OFF_CENTRE_PX / np.linalg.det(pieces["matrix"]) ** 0.5)
        source = np.rint(self._onsets[chosen, :2] + reach[:, None] * rng.uniform(-1, 1, (n, 2)))
        anywhere = (kinds == NORMAL) & (rng.random(n) < _ANYWHERE_SHARE) & (near is None)
        pieces["source"] = np.where(anywhere[:, None], rng.random((n, 2)) * self._size, source)
        speckled = rng.random(n) < np.where(anywhere, _SPECKLED_ANYWHERE_SHARE, _SPECKLED_SHARE)
        pieces["speckles"] = speckled * _MAX_SPECKLES * rng.random(n) ** np.where(anywhere, 2, 4)
        start, end = self._spans[np.searchsorted(self._spans[:, 0], at, "right") - 1].T
        span = memory * pieces["rate"]
        now = np.where(anywhere, rng.uniform(start, end), at + span * rng.random(n))
        pieces["now"] = np.clip(now, start + np.maximum(span, 0), end + np.minimum(span, 0))
        return pieces


def _doubles_and_holes(rng: Rng, pieces: np.ndarray) -> np.ndarray:
    """The second copies that some distortions lay over their piece."""
    copies = pieces[pieces["double"].any(axis=1)]
    copies["offset"] = copies["double"]
    copies["inverted"] ^= rng.integers(2, size=len(copies))
    holes = pieces[pieces["hole"] > 0]
    holes["matrix"] *= holes["hole"][:, None, None]
    holes["rate"] /= holes["hole"]
    holes["inverted"] ^= 1
    return np.concatenate([copies, holes], dtype=PIECE)


def _normal_parts(rng: Rng, pieces: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Cut some anomalies short, and give undistorted pieces for the rest of their crops.

    A sudden change of speed leaves the older onsets as they were. A limb moves in half of the crop.
    """
    is_sudden = np.isin(kinds, _SUDDEN) & (rng.random(len(kinds)) < _SUDDEN_SHARE)
    earlier = pieces[is_sudden]
    began = rng.integers(3, earlier["ages"][:, 1].astype(int))
    pieces["ages"][is_sudden, 1], earlier["ages"][:, 0] = began - 1, began
    earlier["now"] += began / 2 * (1 - earlier["rate"])
    is_partly = np.isin(kinds, _PARTLY) & ~is_sudden & (rng.random(len(kinds)) < _PARTLY_SHARE)
    pieces["side"][is_partly] = rng.normal(size=(is_partly.sum(), 2))
    beside = pieces[is_partly]
    beside["side"] *= -1
    beside["matrix"] = np.eye(2)
    parts = np.concatenate([earlier, beside], dtype=PIECE)
    parts["rate"], parts["velocity"] = 1, 0
    return parts


def _draw_distortion(piece: np.void, rng: Rng, kind: str | None, drift: float) -> None:
    """Fill in a slight distortion, followed by an anomalous one of the given kind."""
    found = slight(rng, _SPREAD * (rng.random() > _EXACT_SHARE), drift)
    if kind:
        found = found.then(_DRAWS[kind](rng))
    for name in ("matrix", "rate", "shift", "hole", "velocity"):
        piece[name] = getattr(found, name)
    piece["double"] = np.rint(found.double_px * direction(rng))
    piece["ripple_px"] = min(found.ripple_px + found.roughness_px, 4)
    piece["wavelength_px"] = rng.uniform(6, 12) if found.roughness_px else rng.uniform(14, 28)
    piece["phase"] = rng.random(2)
