"""How active each window is, and what that shows: busy spells, dropouts and flashes.

All of it comes from the events alone, so it is the same for every model.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from oddspike.data.streaming.splitting import Piece, runs
from oddspike.jit import kernel
from oddspike.recording import WINDOW_US, SensorSize

PIXELS, SUPPORTED, WIDESPREAD = range(3)
"""The columns of a recording's activity: the pixels that fired in a window; those of them that
closely followed a neighbour, as noise seldom does; and the number that fired in a typical tile."""

_SUPPORT_US, _TILES = 20_000, 8
_MIN_PIXELS = 5
_SMOOTH_WINDOWS, _BUSY_CONTRAST, _MAX_BUSY_SHARE = 11, 4, 0.75
_BACKGROUND_WINDOWS, _EDGE_WINDOWS = 80, 5
_MARGIN_WINDOWS, _MIN_KEPT_WINDOWS = 3, 5
_MAX_ACCIDENTS, _MAX_ACCIDENTS_PER_WINDOW = 3, 3 / 1200


@kernel
def _count(events: np.ndarray, first_window: int, last_us: np.ndarray, counts: np.ndarray) -> None:
    """Count each window's active pixels by tile, and in the last column the supported ones."""
    height, width = last_us.shape[0] - 2, last_us.shape[1] - 2
    for i in range(len(events)):
        x, y, t_us = events[i]["x"], events[i]["y"], events[i]["t"]
        window = t_us // WINDOW_US
        if last_us[y + 1, x + 1] < window * WINDOW_US:
            row = counts[window - first_window]
            row[y * _TILES // height * _TILES + x * _TILES // width] += 1
            beside_us = max(last_us[y + 1, x], last_us[y + 1, x + 2])
            row[-1] += max(beside_us, last_us[y, x + 1], last_us[y + 2, x + 1]) > t_us - _SUPPORT_US
        last_us[y + 1, x + 1] = t_us


class ActivityMeter:
    """Measures one recording, a batch of windows at a time."""

    def __init__(self, sensor_size: SensorSize) -> None:
        self._last_us = np.full((sensor_size[1] + 2, sensor_size[0] + 2), -_SUPPORT_US, np.int64)

    def __call__(self, events: np.ndarray, first_window: int, n_windows: int) -> np.ndarray:
        """The activity (n_windows, 3) of events that are timed from the recording's start."""
        counts = np.zeros((n_windows, _TILES**2 + 1), np.int64)
        _count(events, first_window, self._last_us, counts)
        tiles = np.sort(counts[:, :-1])
        return np.stack([tiles.sum(axis=1), counts[:, -1], tiles[:, _TILES**2 * 5 // 8]], axis=1)


def find_accidents(
    activity: Sequence[np.ndarray], sensor_size: SensorSize
) -> list[tuple[str, Piece]]:
    """Each ``dropout`` and ``flash``, in order, given each recording's activity (windows, 3).

    An accident is abrupt, far outside the scene's usual range, and rare. What recurs more than
    about three times a minute is taken to be part of the scene.
    """
    pixels, supported, widespread = ([part[:, i] for part in activity] for i in range(3))
    tile_px = sensor_size[0] * sensor_size[1] / _TILES**2
    local = _flashes(pixels, 4 * _MIN_PIXELS, 10)
    in_local = sum(_of(run, supported).sum() for run in local)
    if 3 * in_local > sum(part.sum() for part in supported):
        local = []  # brief visits are all that happens in this scene
    kinds = {
        "dropout": _dropouts(supported, 0.25) + _dropouts(pixels, 0.05),
        "flash": _flashes(widespread, 0.05 * tile_px + 3, 30) + local,
    }
    found = [(kind, run) for kind, some in kinds.items() for run in _joined(some)]
    return sorted(found, key=lambda pair: pair[1])


def usable_windows(activity: Sequence[np.ndarray], accidents: Sequence[Piece]) -> list[np.ndarray]:
    """For each recording, whether each window is clear of the accidents and of their margins."""
    usable = [np.ones(len(part), bool) for part in activity]
    for run in accidents:
        first = max(run.first - _MARGIN_WINDOWS, 0)
        usable[run.recording][first : run.stop + _MARGIN_WINDOWS] = False
    for i in {run.recording for run in accidents}:
        for kept in runs(i, usable[i]):
            usable[i][kept.first : kept.stop] = len(kept) >= _MIN_KEPT_WINDOWS
    return usable


def busy_windows(activity: Sequence[np.ndarray], usable: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each recording, whether each window is in a busy spell. A steady scene is all busy."""
    levels = [
        _smoothed(part[:, SUPPORTED] * kept) / np.maximum(_smoothed(kept), 1)
        for part, kept in zip(activity, usable, strict=True)
    ]
    every = np.concatenate(levels)[np.concatenate(usable)]
    quiet = np.quantile(every, 0.1)
    limit = quiet + (every.max() - quiet) / 8
    busy = every > limit
    in_spells = 0 < busy.mean() <= _MAX_BUSY_SHARE and (
        np.median(every[busy]) > _BUSY_CONTRAST * np.median(every[~busy]) + _MIN_PIXELS
    )
    return [level > (limit if in_spells else -1) for level in levels]


def _smoothed(values: np.ndarray) -> np.ndarray:
    sums = np.cumsum(np.pad(values, (_SMOOTH_WINDOWS // 2 + 1, _SMOOTH_WINDOWS // 2)))
    return sums[_SMOOTH_WINDOWS:] - sums[:-_SMOOTH_WINDOWS]


def _dropouts(series: Sequence[np.ndarray], share: float) -> list[Piece]:
    """Where a count falls abruptly below a share of its lower quartile.

    A scene that also fades to such a level by itself is only quiet there.
    """
    usual = np.quantile(np.concatenate(series), 0.25)
    low = [run for i, part in enumerate(series) for run in runs(i, part < share * usual)]
    low = [run for run in _joined(low) if usual * len(run) >= 8 * _MIN_PIXELS]
    if usual < _MIN_PIXELS or _recur(low, series):
        return []
    abrupt = [run for run in low if _is_abrupt(run, series)]
    floor = min((_of(run, series).min() for run in low if run not in abrupt), default=np.inf)
    return [run for run in abrupt if 2 * np.median(_of(run, series)) < floor]


def _is_abrupt(run: Piece, series: Sequence[np.ndarray]) -> bool:
    """Whether each end of a low run is a step. A brief one must also cut into a level stretch."""
    level = 0.6 if len(run) < _EDGE_WINDOWS else 0  # movement dips briefly wherever it turns
    steps = [
        outer[:2].max() > max(10 * np.median(inner[:3]), level * outer.max())
        for outer, inner in _edges(run, series)
    ]
    return all(steps) if steps else not _of(run, series).any()


def _flashes(series: Sequence[np.ndarray], least: float, max_windows: int) -> list[Piece]:
    """Where a count leaps briefly above its surroundings, and above the rest of the data."""
    high = [part > 2 * _background(part) + least for part in series]
    bursts = _joined([run for i, part in enumerate(high) for run in runs(i, part)])
    top = np.quantile(np.concatenate(series)[~np.concatenate(high)], 0.99)
    bursts = [run for run in bursts if _of(run, series).max() > 2 * top]
    if _recur(bursts, series):
        return []
    return [
        run
        for run in bursts
        if len(run) <= max_windows
        and any(
            inner[:2].max() > 2 * outer[:2].min() + least for outer, inner in _edges(run, series)
        )
    ]


def _background(counts: np.ndarray) -> np.ndarray:
    """The median of the four seconds around each window."""
    reach, stride = _BACKGROUND_WINDOWS // 2, 10
    middles = range(stride // 2, len(counts) + stride // 2, stride)
    medians = [np.median(counts[max(i - reach, 0) : i + reach]) for i in middles]
    return np.repeat(medians, stride)[: len(counts)]


def _of(run: Piece, series: Sequence[np.ndarray]) -> np.ndarray:
    return series[run.recording][run.first : run.stop]


def _edges(run: Piece, series: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The counts outward and inward from each end of a run that is not its recording's end."""
    counts, inner = series[run.recording], _of(run, series)
    if run.first:
        yield counts[: run.first][::-1][:_EDGE_WINDOWS], inner
    if run.stop < len(counts):
        yield counts[run.stop :][:_EDGE_WINDOWS], inner[::-1]


def _recur(found: Sequence[Piece], series: Sequence[np.ndarray]) -> bool:
    return len(found) > _MAX_ACCIDENTS + _MAX_ACCIDENTS_PER_WINDOW * sum(map(len, series))


def _joined(found: Sequence[Piece]) -> list[Piece]:
    """Runs that overlap or nearly touch, as one."""
    joined: list[Piece] = []
    for run in sorted(found):
        last = joined[-1] if joined else None
        if last and last.recording == run.recording and run.first <= last.stop + _MARGIN_WINDOWS:
            joined[-1] = Piece(run.recording, last.first, max(last.stop, run.stop))
        else:
            joined.append(run)
    return joined
