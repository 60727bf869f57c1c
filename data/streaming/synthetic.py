"""Synthetic anomalies, made by altering the events of normal recordings."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from oddspike.recording import WINDOW_US, Recording, make_events

LEAD_WINDOWS, ANOMALY_WINDOWS = 5, 15
SPEED_FACTOR = 3
N_EACH = 5
_MIN_WINDOWS = 4

Columns = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
Alteration = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int], Columns]
"""Takes x and y from a patch's centre, t from the onset, p, and the anomaly's length in µs."""

ALTERATIONS: dict[str, Alteration] = {
    "faster": lambda x, y, t, p, span_us: (x, y, t // SPEED_FACTOR, p),
    "slower": lambda x, y, t, p, span_us: (x, y, t * SPEED_FACTOR, p),
    "reversed": lambda x, y, t, p, span_us: (x, y, span_us - 1 - t, 1 - p),
    "turned": lambda x, y, t, p, span_us: (-y, x, t, p),
}
KINDS = (*ALTERATIONS, "covered")


def synthetic_anomalies(recordings: Sequence[Recording]) -> Iterator[tuple[str, Recording, int]]:
    """Clips of up to a second, spread over the recordings, that start normal and turn anomalous.

    One active patch, a third of the sensor wide, is altered; ``covered`` silences the whole sensor.
    The same recordings always give the same clips.

    Yields:
        The kind, the clip, which starts at time 0, and the window at which its anomaly begins.
    """
    rng = np.random.default_rng(0)
    n_clips = N_EACH * len(KINDS)
    recording, loaded = None, -1
    for i in range(n_clips if recordings else 0):
        index, phase = divmod((i + 0.5) * len(recordings) / n_clips, 1)
        if recording is None or index != loaded:
            recording, loaded = recordings[int(index)], int(index)
        n_windows = min(recording.n_windows, LEAD_WINDOWS + ANOMALY_WINDOWS)
        if n_windows < _MIN_WINDOWS:
            continue
        n_lead = n_windows * LEAD_WINDOWS // (LEAD_WINDOWS + ANOMALY_WINDOWS)
        first = round(phase * (recording.n_windows - n_windows))
        kind = KINDS[i % len(KINDS)]
        clip = _altered(recording, first, n_lead, n_windows - n_lead, kind, rng)
        if clip is not None:
            yield kind, clip, n_lead


def _altered(
    recording: Recording,
    first: int,
    n_lead: int,
    n_windows: int,
    kind: str,
    rng: np.random.Generator,
) -> Recording | None:
    onset_us, span_us = recording.start_us + (first + n_lead) * WINDOW_US, n_windows * WINDOW_US
    edges_us = onset_us + np.array([-n_lead * WINDOW_US, 0, span_us, SPEED_FACTOR * span_us])
    start, onset, stop, end = np.searchsorted(recording.events["t"], edges_us)
    if onset == stop:
        return None
    x, y, t_us, p = (recording.events[name][start:end].astype(np.int64) for name in "xytp")
    t_us -= onset_us
    kept, parts = t_us < 0, []
    if kind != "covered":
        width, height, _ = recording.sensor_size
        reach = min(width, height) // 6
        during = slice(onset - start, stop - start)
        centre_x, centre_y = _active_position(x[during], y[during], reach, rng)
        centre_x = np.clip(centre_x, reach, width - 1 - reach)
        centre_y = np.clip(centre_y, reach, height - 1 - reach)
        patch = ~kept & (np.abs(x - centre_x) <= reach) & (np.abs(y - centre_y) <= reach)
        kept = ~patch & (t_us < span_us)
        # A faster patch may need more time than the recording has left, and then repeats.
        for offset_us in range(0, SPEED_FACTOR * span_us, recording.end_us - onset_us):
            columns = x[patch] - centre_x, y[patch] - centre_y, t_us[patch] + offset_us, p[patch]
            new_x, new_y, new_us, new_p = ALTERATIONS[kind](*columns, span_us)
            moved = np.stack([new_x + centre_x, new_y + centre_y, new_us, new_p])
            parts.append(moved[:, (new_us >= 0) & (new_us < span_us)])
    table = np.concatenate([np.stack([x, y, t_us, p])[:, kept], *parts], axis=1)
    table[2] += n_lead * WINDOW_US
    events = make_events(*table[:, np.argsort(table[2], kind="stable")])
    return Recording(events, recording.sensor_size, 0, (n_lead + n_windows) * WINDOW_US)


def _active_position(
    x: np.ndarray, y: np.ndarray, cell_px: int, rng: np.random.Generator
) -> tuple[int, int]:
    """The position of a random event, seldom noise: a cell with more active pixels is favoured."""
    pixels = np.unique(y << 16 | x)
    cells = (pixels >> 16) // max(cell_px, 1) << 16 | (pixels & 0xFFFF) // max(cell_px, 1)
    _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
    weights = counts[cell].astype(float) ** 2
    chosen_y, chosen_x = divmod(int(rng.choice(pixels, p=weights / weights.sum())), 1 << 16)
    return chosen_x, chosen_y
