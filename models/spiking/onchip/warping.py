"""Turning distorted pieces of recordings into the spikes of crops."""

import math

import numpy as np

from oddspike.jit import kernel

SIDE = 28
"""The side of a crop, in pixels: all that one cell of the network sees."""
BAND = 8
"""Onsets are sorted by bands of so many rows, and then by time."""
NOISE_RUN = 4096
"""How many random numbers a piece may use."""
_MAX_SPIKES, _JITTER_BINS = 4096, 0.1

PIECE = np.dtype(
    [
        ("crop", np.int64),
        ("source", np.int64, 2),  # the pixel of the recordings that lands on the crop's centre
        ("now", np.float64),  # in time bins
        ("centre", np.int64, 2),  # the crop's position in the view
        ("matrix", np.float64, (2, 2)),
        ("rate", np.float64),
        ("velocity", np.float64, 2),  # added to all motion, in pixels for each time bin
        ("side", np.float64, 2),  # if not zero, only the half that lies this way is shown
        ("offset", np.float64, 2),
        ("ripple_px", np.float64),
        ("wavelength_px", np.float64),
        ("hole", np.float64),
        ("inverted", np.int64),
        ("shift", np.float64, 2),
        ("double", np.float64, 2),
        ("ages", np.uint64, 2),  # the first and last half of a time bin that it shows
        ("phase", np.float64, 2),
        ("speckles", np.int64),  # random spikes that are added, so that noise is no anomaly
        ("noise_at", np.int64),
    ],
    align=True,
)
"""A distorted piece of the recordings. A crop shows one, or several on top of each other."""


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
    (push_x, push_y), (side_x, side_y) = piece["velocity"] / piece["rate"], piece["side"]
    moved = max(abs(by_x), abs(by_y)) + memory * np.abs(piece["velocity"]).max()
    high = (reach + moved) * (abs(a) + abs(c)) / (a * d - b * c)
    now, rate, n = piece["now"], piece["rate"], 0
    ends = now + rate / 2, now - (memory + 0.5) * rate
    first_band = max(int(from_y - high) // BAND, 0)
    for band in range(first_band, min(int(from_y + high) // BAND + 1, len(bands) - 1)):
        of_band = times[bands[band] : bands[band + 1]]
        first = bands[band] + np.searchsorted(of_band, min(ends))
        for i in range(np.uint64(first), np.uint64(bands[band + 1])):
            if times[i] > max(ends) or n == len(out):
                break
            dx, dy = onsets[i, 0] - from_x, onsets[i, 1] - from_y
            x = a * dx + b * dy + by_x + push_x * (times[i] - now)
            y = c * dx + d * dy + by_y + push_y * (times[i] - now)
            jitter, j = (
                (noise[i % np.uint64(NOISE_RUN)] - 0.5) * (12**0.5 * _JITTER_BINS),
                np.uint64(n),
            )
            out[j, 0], out[j, 1], out[j, 2] = x + SIDE // 2, y + SIDE // 2, now - times[i] + jitter
            out[j, 3], out[j, 4], out[j, 5] = onsets[i, 2], onsets[i, 3], onsets[i, 4]
            n += (abs(x) < reach) & (abs(y) < reach) & (side_x * dx + side_y * dy >= 0)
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
    halves, (first_half, last_half) = 2 / piece["rate"], piece["ages"]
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
            n += inside & (half >= first_half) & (half <= last_half)
    return n


@kernel
def render(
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
        chances, crop = noise[piece["noise_at"] :][:NOISE_RUN], piece["crop"]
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
