"""Training examples: what one cell of the network sees of normal or of distorted activity."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from oddspike.jit import kernel
from oddspike.models.spiking.encoding import QUIET_BINS, Encoder, Encoding
from oddspike.models.spiking.scene import require_activity, spread_over
from oddspike.models.spiking.slopes import slopes_us
from oddspike.models.spiking.synthetic import ANOMALIES, FINE_ANOMALIES, Rng, direction, slight
from oddspike.recording import Recording

SIDE = 28
"""The side of a crop, in pixels."""
_DRAWS = FINE_ANOMALIES | ANOMALIES
KINDS = tuple(_DRAWS)
"""The last kind mixes two others."""
NORMAL = -1
_MAX_ONSETS, _MAX_SPIKES, _BAND, _NOISE = 6_000_000, 4096, 8, np.uint64(4096)
_POOL = 300
"""How many distortions of each kind are drawn, once."""
_EXACT_SHARE, _SPREAD, _MAX_DRIFT, _SHORT_S = 0.3, 0.04, 0.2, 7.0
_ANYWHERE_SHARE, _OVERLAID_SHARE, _SPECKLED_SHARE, _SPECKLED_ANYWHERE_SHARE = 0.14, 0.08, 0.03, 0.4
_ASIDE_SHARE = 0.3
_OFF_CENTRE, _MAX_DROPOUT, _JITTER_BINS, _MAX_SPECKLES = 4, 0.2, 0.1, 500

_PIECE = np.dtype(
    [
        ("crop", np.int64),
        ("source", np.int64, 2),  # the pixel of the recordings that lands on the crop's centre
        ("now", np.float64),  # in time bins
        ("centre", np.int64, 2),  # the crop's position in the view
        ("matrix", np.float64, (2, 2)),
        ("rate", np.float64),
        ("offset", np.float64, 2),
        ("ripple_px", np.float64),
        ("wavelength_px", np.float64),
        ("hole", np.float64),
        ("inverted", np.int64),
        ("shift", np.float64, 2),
        ("double", np.float64, 2),
        ("phase", np.float64, 2),
        ("dropout", np.float64),  # the share of its onsets that are left out
        ("speckles", np.int64),  # random spikes that are added, so that noise is no anomaly
        ("noise_at", np.int64),
    ],
    align=True,
)
"""A distorted piece of the recordings. A crop shows one, or several on top of each other."""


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


@kernel
def _gather(
    piece: np.void,
    times: np.ndarray,
    onsets: np.ndarray,
    bands: np.ndarray,
    memory: float,
    noise: np.ndarray,
    out: np.ndarray,
) -> int:
    """List the onsets that land near the crop: their x, y, time before now, slopes and polarity."""
    (a, b), (c, d) = piece["matrix"][0], piece["matrix"][1]
    (from_x, from_y), (by_x, by_y) = piece["source"], piece["offset"]
    reach = SIDE / 2 + piece["ripple_px"] + max(abs(a) + abs(b), abs(c) + abs(d)) / 2
    high = (reach + max(abs(by_x), abs(by_y))) * (abs(a) + abs(c)) / (a * d - b * c)
    now, rate, dropout, n = piece["now"], piece["rate"], piece["dropout"], 0
    ends = now + rate / 2, now - (memory + 0.5) * rate
    first_band = max(int(from_y - high) // _BAND, 0)
    for band in range(first_band, min(int(from_y + high) // _BAND + 1, len(bands) - 1)):
        of_band = times[bands[band] : bands[band + 1]]
        first = bands[band] + np.searchsorted(of_band, min(ends))
        for i in range(np.uint64(first), np.uint64(bands[band + 1])):
            if times[i] > max(ends) or n == len(out):
                break
            dx, dy = onsets[i, 0] - from_x, onsets[i, 1] - from_y
            x, y, chance = a * dx + b * dy + by_x, c * dx + d * dy + by_y, noise[i % _NOISE]
            jitter, j = (noise[i % _NOISE + _NOISE] - 0.5) * (12**0.5 * _JITTER_BINS), np.uint64(n)
            out[j, 0], out[j, 1], out[j, 2] = x + SIDE // 2, y + SIDE // 2, now - times[i] + jitter
            out[j, 3], out[j, 4], out[j, 5] = onsets[i, 2], onsets[i, 3], onsets[i, 4]
            n += (abs(x) < reach) & (abs(y) < reach) & (chance >= dropout)
    return n


@kernel
def _resample(
    piece: np.void, onsets: np.ndarray, age_of: np.ndarray, size: np.ndarray, out: np.ndarray
) -> int:
    """Give each pixel the onsets of the pixel that lands on it, timed for the exact spot.

    ``age_of`` holds the age of each half of a time bin. Which spikes are kept is too irregular to
    branch on, so all are written, and the count moves past those that are kept.
    """
    (a, b), (c, d) = piece["matrix"][0], piece["matrix"][1]
    reach_x, reach_y, det = (abs(a) + abs(b)) / 2, (abs(c) + abs(d)) / 2, a * d - b * c
    n_cols, n_rows = math.ceil(2 * reach_x), math.ceil(2 * reach_y)
    left, top = piece["centre"][0] - SIDE // 2, piece["centre"][1] - SIDE // 2
    right, bottom = min(size[0] - left, SIDE), min(size[1] - top, SIDE)
    left, top = max(-left, 0), max(-top, 0)
    waves = np.zeros((2, 64), np.int64)
    for axis, j in np.ndindex(2 * (piece["ripple_px"] > 0), 64):
        phase = 2 * np.pi * ((j + 16) % 64 / piece["wavelength_px"] + piece["phase"][axis])
        waves[axis, j] = np.rint(piece["ripple_px"] * np.sin(phase))
    onsets = onsets[: (len(out) - 1) // (n_cols * n_rows)]
    lands, flip, n = np.empty(len(onsets), np.uint32), piece["inverted"] ^ (piece["rate"] < 0), 0
    halves, last_half = 2 / piece["rate"], np.uint64(len(age_of) - 1)
    for down, across in np.ndindex(n_rows, n_cols):
        n_landed = 0
        for i in range(len(onsets)):
            dx = np.ceil(onsets[i, 0] - reach_x) + across - onsets[i, 0]
            dy = np.ceil(onsets[i, 1] - reach_y) + down - onsets[i, 1]
            lands[np.uint64(n_landed)] = i
            n_landed += max(abs(d * dx - b * dy), abs(a * dy - c * dx)) <= det / 2
        for i in lands[:n_landed]:
            x = math.ceil(onsets[i, 0] - reach_x) + across
            y = math.ceil(onsets[i, 1] - reach_y) + down
            dx, dy = x - onsets[i, 0], y - onsets[i, 1]
            later = onsets[i, 3] * (d * dx - b * dy) + onsets[i, 4] * (a * dy - c * dx)
            age = math.floor((onsets[i, 2] - later / det) * halves)
            # Rows and then columns slide as wholes, so that no hole opens.
            col = x + waves[0, y & 63]
            row = y + waves[1, col & 63]
            j, half = np.uint64(n), np.uint64(age)
            out[j, 0], out[j, 1] = row, col
            out[j, 2] = 2 * age_of[min(half, last_half)] + (int(onsets[i, 5]) ^ flip)
            inside = (col >= left) & (col < right) & (row >= top) & (row < bottom)
            n += inside & (half <= last_half)
    return n


@kernel
def _render(
    pieces: np.ndarray,
    times: np.ndarray,
    onsets: np.ndarray,
    bands: np.ndarray,
    age_of: np.ndarray,
    size: np.ndarray,
    noise: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and spikes of a batch, from pieces that are sorted by crop."""
    channels, n_crops = 2 * (age_of[-1] + 1), pieces[-1]["crop"] + 1
    last_crop = np.full((SIDE, SIDE, channels), -1, np.int16)
    near, found = np.empty((_MAX_SPIKES, 6), np.float32), np.empty((4 * _MAX_SPIKES, 3), np.int8)
    offsets, spikes = np.zeros(n_crops + 1, np.int64), np.empty((n_crops * _MAX_SPIKES, 3), np.int8)
    n = 0
    for piece in pieces:
        chances, crop = noise[piece["noise_at"] :][: 2 * _NOISE], piece["crop"]
        n_near = _gather(piece, times, onsets, bands, len(age_of) / 2, chances, near)
        n_found = _resample(piece, near[:n_near], age_of, size, found[piece["speckles"] :])
        newest, oldest = np.sort(np.minimum(np.maximum(2 * chances[-2:] - 0.5, 0), 0.99))
        for i in range(piece["speckles"]):
            age = newest + (oldest - newest) * chances[4 * i + 2]
            found[i, 0], found[i, 1] = chances[4 * i] * SIDE, chances[4 * i + 1] * SIDE
            on = chances[4 * i + 3] < 3 * chances[-3] - 1
            found[i, 2] = 2 * age_of[int(age * len(age_of))] + on
        for i in range(min(piece["speckles"] + n_found, len(spikes) - n)):
            row, col, channel = np.uint8(found[i, 0]), np.uint8(found[i, 1]), np.uint8(found[i, 2])
            j = np.uint64(n)
            spikes[j, 0], spikes[j, 1], spikes[j, 2] = row, col, channel
            n += last_crop[row, col, channel] != crop
            last_crop[row, col, channel] = crop
        offsets[crop + 1] = n
    return offsets, spikes[:n]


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
        band = (rows[:, 1] // _BAND).astype(np.int16)
        order = np.argsort(band, kind="stable")
        self._times, self._onsets = np.concatenate(times)[order], rows[order]
        self._bands = np.searchsorted(band[order], np.arange(height // _BAND + 2))
        self._spans = np.array(spans)
        duration_s = np.diff(self._spans).sum() * encoding.time_bin_us / 1e6
        # A short recording shows few of the positions at which normal things may happen.
        drift = _MAX_DRIFT * min(_SHORT_S / duration_s, 1) ** 1.5
        rng = np.random.default_rng(seed)
        self._pool = np.zeros((2 * len(KINDS), _POOL), _PIECE)
        for kind, pool in zip_longest(KINDS, self._pool):
            for piece in pool:
                _draw_distortion(piece, rng, kind, drift)
        self._noise = rng.random(16 * _NOISE, np.float32)

    def draw(self, rng: Rng, n_crops: int) -> Batch:
        kinds = rng.integers(len(KINDS), size=n_crops)
        kinds[: n_crops // 2] = NORMAL
        pieces = self._pieces(rng, kinds)
        pieces["crop"] = np.arange(n_crops)
        centres = pieces["source"] + np.rint(pieces["shift"] * self._size).astype(int)
        # Reflecting at the border keeps the distance that was moved, where clipping would not.
        centres = np.clip(self._size - abs(self._size - abs(centres)), 0, self._size)
        pieces["centre"] = centres
        copies = pieces[pieces["double"].any(axis=1)]
        copies["offset"] = copies["double"]
        copies["inverted"] ^= rng.integers(2, size=len(copies))
        holes = pieces[pieces["hole"] > 0]
        holes["matrix"] *= holes["hole"][:, None, None]
        holes["rate"] /= holes["hole"]
        holes["inverted"] ^= 1
        overlaid = np.flatnonzero(rng.random(n_crops) < _OVERLAID_SHARE)
        others = self._pieces(rng, np.full(len(overlaid), NORMAL), near=centres[overlaid])
        others["crop"], others["centre"] = overlaid, centres[overlaid]
        pieces = np.concatenate([pieces, copies, holes, others], dtype=_PIECE)
        pieces = pieces[np.argsort(pieces["crop"], kind="stable")]
        pieces["noise_at"] = rng.integers(len(self._noise) - 2 * _NOISE, size=len(pieces))
        recorded = self._times, self._onsets, self._bands, self._age_of, self._size
        return Batch(*_render(pieces, *recorded, self._noise), centres, kinds)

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
        reach = np.where(aside, SIDE / 2, _OFF_CENTRE / np.linalg.det(pieces["matrix"]) ** 0.5)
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


def _draw_distortion(piece: np.void, rng: Rng, kind: str | None, drift: float) -> None:
    """Fill in a slight distortion, followed by an anomalous one of the given kind."""
    found = slight(rng, _SPREAD * (rng.random() > _EXACT_SHARE), drift)
    if kind:
        found = found.then(_DRAWS[kind](rng))
    for name in ("matrix", "rate", "shift", "hole"):
        piece[name] = getattr(found, name)
    piece["double"] = np.rint(found.double_px * direction(rng))
    piece["ripple_px"] = min(found.ripple_px + found.roughness_px, 4)
    piece["wavelength_px"] = rng.uniform(6, 12) if found.roughness_px else rng.uniform(14, 28)
    piece["phase"], piece["dropout"] = rng.random(2), rng.uniform(-_MAX_DROPOUT, _MAX_DROPOUT)
