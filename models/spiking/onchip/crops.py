"""Training examples: what one cell of the network sees of normal or of distorted activity."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddspike.jit import kernel
from oddspike.models.spiking.encoding import QUIET_BINS, Encoder, Encoding
from oddspike.models.spiking.scene import require_activity, spread_over
from oddspike.models.spiking.slopes import slopes_us
from oddspike.models.spiking.synthetic import ANOMALIES, FINE_ANOMALIES, Rng, direction, slight
from oddspike.recording import Recording

SIDE, BLOCK = 28, 4
"""The side of a crop, and of the blocks in which its spikes are listed, in pixels."""
_DRAWS = FINE_ANOMALIES | ANOMALIES
KINDS = tuple(_DRAWS)
"""The last kind mixes two others."""
NORMAL = -1
_MAX_ONSETS, _BAND = 6_000_000, 8
_POOL = 400
"""How many distortions of each kind are drawn, once."""
_EXACT_SHARE, _SPREAD, _MAX_DRIFT, _SHORT_S = 0.3, 0.04, 0.2, 7.0
_ANYWHERE_SHARE, _OVERLAID_SHARE, _SPECKLED_SHARE = 0.12, 0.08, 0.15
_OFF_CENTRE, _MAX_DROPOUT, _JITTER_BINS, _MAX_SPECKLES = 5, 0.2, 0.1, 40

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
    ],
    align=True,
)
"""A distorted piece of the recordings. A crop shows one, or several on top of each other."""


class Batch(NamedTuple):
    """Crops, of which the first half are normal."""

    blocks: np.ndarray
    """For each spike, its crop and block, as one index."""
    inputs: np.ndarray
    """For each spike, its row, column and channel within the block, as one index."""
    centres: np.ndarray
    """For each crop, its x and y in the view."""
    kinds: np.ndarray
    """For each crop, an index into ``KINDS``, or ``NORMAL``."""


@kernel
def _render(
    pieces: np.ndarray,
    times: np.ndarray,
    onsets: np.ndarray,
    bands: np.ndarray,
    age_edges: np.ndarray,
    size: np.ndarray,
    noise: np.ndarray,
    dropout: np.ndarray,
    out: np.ndarray,
) -> int:
    """List the spikes of pieces that are sorted by crop, using uniform ``noise`` in a cycle."""
    channels, half, memory = 2 * (len(age_edges) - 1), SIDE // 2, age_edges[-1]
    last_crop = np.full(SIDE * SIDE * channels, -1, np.int16)
    waves = np.zeros((2, 2 * SIDE), np.int64)
    n = k = 0
    for piece in pieces:
        m, crop, rate, now = piece["matrix"], piece["crop"], piece["rate"], piece["now"]
        a, b, c, d = m[0, 0], m[0, 1], m[1, 0], m[1, 1]
        det, reach_x, reach_y = a * d - b * c, (abs(a) + abs(b)) / 2, (abs(c) + abs(d)) / 2
        (from_x, from_y), (by_x, by_y) = piece["source"], piece["offset"]
        left, top = piece["centre"][0] - half, piece["centre"][1] - half
        margin = int(piece["ripple_px"] + 0.5)
        waves[:] = 0
        for axis in range(2 if margin else 0):
            k = (k + 1) % len(noise)
            for j in range(2 * SIDE):
                phase = 2 * np.pi * (j / piece["wavelength_px"] + noise[k])
                waves[axis, j] = np.rint(piece["ripple_px"] * np.sin(phase))
        radius = (half + margin + 1 + max(abs(by_x), abs(by_y))) / det
        wide, high = radius * (abs(b) + abs(d)), radius * (abs(a) + abs(c))
        first, last = sorted((now + rate, now - (memory + 1) * rate))
        flip = piece["inverted"] ^ (rate < 0)
        first_band = max(int(from_y - high) // _BAND, 0)
        for band in range(first_band, min(int(from_y + high) // _BAND + 1, len(bands) - 1)):
            i = bands[band] + np.searchsorted(times[bands[band] : bands[band + 1]], first) - 1
            while (i := i + 1) < bands[band + 1] and times[i] < last:
                dx, dy = onsets[i, 0] - from_x, onsets[i, 1] - from_y
                if abs(dx) > wide:
                    continue
                k = k + 2 if k + 3 < len(noise) else 0
                if noise[k] < dropout[crop]:
                    continue
                ago = now - times[i] + (noise[k - 1] - 0.5) * 12**0.5 * _JITTER_BINS
                to_x, to_y = a * dx + b * dy + by_x + half, c * dx + d * dy + by_y + half
                low_x, low_y = int(np.ceil(to_x - reach_x)), int(np.ceil(to_y - reach_y))
                for y in range(max(low_y, -margin), min(int(to_y + reach_y) + 1, SIDE + margin)):
                    for x in range(max(low_x, -margin), min(int(to_x + reach_x) + 1, SIDE + margin)):
                        u = (d * (x - to_x) - b * (y - to_y)) / det
                        v = (a * (y - to_y) - c * (x - to_x)) / det
                        age = (ago - onsets[i, 2] * u - onsets[i, 3] * v) / rate
                        if not (-0.5 <= u < 0.5 and -0.5 <= v < 0.5 and 0 <= age < memory):
                            continue
                        # Rows and then columns slide as wholes, so that no hole opens.
                        col = x + waves[0, y + half]
                        row = y + waves[1, col + half]
                        in_view = 0 <= left + col < size[0] and 0 <= top + row < size[1]
                        if not (in_view and 0 <= col < SIDE and 0 <= row < SIDE):
                            continue
                        channel = int(onsets[i, 4]) ^ flip
                        for edge in age_edges[1:-1]:
                            channel += 2 * (age >= edge)
                        at = (row * SIDE + col) * channels + channel
                        if last_crop[at] != crop and n < out.shape[1]:
                            last_crop[at] = crop
                            out[0, n], out[1, n], out[2, n], out[3, n] = crop, row, col, channel
                            n += 1
    return n


def batch_of(spikes: np.ndarray, channels: int, centres: np.ndarray, kinds: np.ndarray) -> Batch:
    """A batch from the crop, row, column and channel of each spike, in four rows."""
    crop, row, col, channel = spikes
    n = SIDE // BLOCK
    blocks = (crop * n + row // BLOCK) * n + col // BLOCK
    inputs = ((row & BLOCK - 1) * BLOCK + (col & BLOCK - 1)) * channels + channel
    return Batch(blocks, inputs, centres, kinds)


class CropSampler:
    """Draws crops from the onsets of normal recordings."""

    def __init__(self, normal: Sequence[Recording], encoding: Encoding, seed: int) -> None:
        height, width = encoding.view
        self._size, self._age_edges = np.array([width, height]), np.array(encoding.age_edges, float)
        self._channels = encoding.shape[0] - 1
        times, onsets, spans, start = [], [], [], 0.0
        for recording in spread_over(normal):
            found = Encoder(encoding).onsets(recording.events)
            reach_us = (QUIET_BINS - 1.0) * encoding.time_bin_us
            slopes = slopes_us(found, height, width, reach_us) / encoding.time_bin_us
            onsets.append(np.column_stack([found[:, :2], slopes, found[:, 3]]).astype(np.float32))
            times.append(start + found[:, 2] / encoding.time_bin_us)
            spans.append((start, start + recording.duration_us / encoding.time_bin_us))
            start = spans[-1][1] + 10 * self._age_edges[-1]  # no crop reaches across that gap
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
        self._pool = np.zeros((len(KINDS) + 1, _POOL), _PIECE)
        for kind, pool in zip([*KINDS, None], self._pool, strict=True):
            for piece in pool:
                _draw_distortion(piece, rng, kind, drift)
        self._noise = rng.random(100_003, np.float32)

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
        spikes = np.empty((4, n_crops * 2 * SIDE * SIDE), np.int32)
        n = _render(
            pieces[np.argsort(pieces["crop"], kind="stable")],
            self._times,
            self._onsets,
            self._bands,
            self._age_edges,
            self._size,
            self._noise[rng.integers(len(self._noise) // 2) :],
            rng.uniform(-_MAX_DROPOUT, _MAX_DROPOUT, n_crops),
            spikes,
        )
        spikes = np.hstack([spikes[:, :n], self._speckles(rng, n_crops)])
        return batch_of(spikes, self._channels, centres, kinds)

    def _pieces(self, rng: Rng, kinds: np.ndarray, near: np.ndarray | None = None) -> np.ndarray:
        """Pieces around random onsets or, for some normal ones, anywhere at any time."""
        n, memory = len(kinds), self._age_edges[-1]
        pieces = self._pool[kinds, rng.integers(_POOL, size=n)]
        chosen = rng.integers(len(self._times), size=n)
        if near is not None:
            rivals = rng.integers(len(self._times), size=(n, 30))
            distance = abs(self._onsets[rivals, :2] - near[:, None]).max(axis=2)
            chosen = rivals[np.arange(n), distance.argmin(axis=1)]
        at = self._times[chosen]
        source = self._onsets[chosen, :2] + rng.integers(-_OFF_CENTRE, _OFF_CENTRE + 1, (n, 2))
        anywhere = (kinds == NORMAL) & (rng.random(n) < _ANYWHERE_SHARE) & (near is None)
        pieces["source"] = np.where(anywhere[:, None], rng.random((n, 2)) * self._size, source)
        start, end = self._spans[np.searchsorted(self._spans[:, 0], at, "right") - 1].T
        span = memory * pieces["rate"]
        now = np.where(anywhere, rng.uniform(start, end), at + span * rng.random(n))
        pieces["now"] = np.clip(now, start + np.maximum(span, 0), end + np.minimum(span, 0))
        return pieces

    def _speckles(self, rng: Rng, n_crops: int) -> np.ndarray:
        """Spikes of noise in some crops, so that noise alone is no anomaly."""
        counts = rng.integers(_MAX_SPECKLES, size=n_crops) * (rng.random(n_crops) < _SPECKLED_SHARE)
        where = rng.random((3, counts.sum())) * np.array([[SIDE], [SIDE], [self._channels]])
        return np.vstack([np.repeat(np.arange(n_crops), counts), where]).astype(np.int32)


def _draw_distortion(piece: np.void, rng: Rng, kind: str | None, drift: float) -> None:
    """Fill in a slight distortion, followed by an anomalous one of the given kind."""
    found = slight(rng, _SPREAD * (rng.random() > _EXACT_SHARE), drift)
    if kind:
        found = found.then(_DRAWS[kind](rng))
    for name in ("matrix", "rate", "shift", "hole", "inverted"):
        piece[name] = getattr(found, name)
    piece["double"] = np.rint(found.double_px * direction(rng))
    piece["ripple_px"] = min(found.ripple_px + found.roughness_px, BLOCK)
    piece["wavelength_px"] = rng.uniform(6, 12) if found.roughness_px else rng.uniform(14, 28)
