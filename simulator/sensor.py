"""From frames to events. Both sensors process only the pixels that are changing."""

import math
from typing import Protocol

import numpy as np

from oddspike.jit import kernel
from oddspike.recording import NOISE_ID
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.rendering.renderer import Frame

DARK_LEVEL = 0.02
"""Added before the logarithm, as a photodiode's dark current is, so that black is quiet."""
_SETTLED = 1e-4
_MIN_THRESHOLD = 0.01
_NOISE_BLOCK_US = 100_000

_PIXEL = np.dtype(
    [
        ("ready_us", np.float64),
        *((name, np.float32) for name in ("target", "level", "before", "memory", "on", "off")),
        ("inverse_depth", np.float32),
        ("seen", np.int32),
        ("cause", np.int32),
        ("active", np.int32),
    ],
    align=True,
)


class EventSensor(Protocol):
    """Events are rows of time in µs, flat pixel index, polarity and object id, in no order."""

    def __init__(self, scenario: Scenario, first: Frame, seed: list[int], eye: int = 0) -> None: ...

    def sense(self, frame: Frame, start_us: int, end_us: int) -> np.ndarray:
        """The events between the frame before and this one, which shows the scene at the end."""

    def noise(self, start_us: int, end_us: int) -> np.ndarray:
        """The noise events from ``start_us`` to ``end_us``. Chunking does not change them."""


@kernel
def _attribute(pixels: np.ndarray, changed: np.ndarray, ids: np.ndarray, near: np.ndarray) -> None:
    """Attribute each change to the nearer of the pixel's previous and present agents."""
    ids, near = ids.ravel(), near.ravel()
    for i in changed:
        pixel = pixels[i]
        pixel["cause"] = ids[i] if near[i] >= pixel["inverse_depth"] else pixel["seen"]
        pixel["seen"], pixel["inverse_depth"] = ids[i], near[i]


@kernel
def _expose(
    pixels: np.ndarray, changed: np.ndarray, image: np.ndarray, active: np.ndarray, n: int
) -> int:
    """Give changed pixels their new log brightness, and add them to the ``n`` active ones."""
    image = image.ravel()
    for i in changed:
        pixel = pixels[i]
        pixel["target"] = np.log(image[i] + np.float32(DARK_LEVEL))
        active[n] = i
        n += 1 - pixel["active"]
        pixel["active"] = 1
    return n


@kernel
def _fire(
    pixels: np.ndarray,
    active: np.ndarray,
    gain: float,
    refractory_us: float,
    start_us: int,
    end_us: int,
) -> tuple[np.ndarray, int]:
    """Low-pass each active pixel, and emit an event wherever its line crosses a threshold.

    Returns the events, and how many pixels stay active; those move to the front of the list.
    """
    room = 0
    for i in active:
        pixel = pixels[i]
        gap = pixel["target"] - pixel["level"]
        pixel["before"] = pixel["level"]
        pixel["level"] = pixel["target"] - (0 if abs(gap) < _SETTLED else (1 - gain) * gap)
        room += int(abs(pixel["level"] - pixel["memory"]) / min(pixel["on"], pixel["off"]) + 0.01)
    events = np.empty((room, 4), np.int64)
    n = n_active = 0
    for i in active:
        pixel = pixels[i]
        level, before, waiting = pixel["level"], pixel["before"], False
        rising = level > pixel["memory"]
        step = pixel["on"] if rising else -pixel["off"]
        while n < room and (level - pixel["memory"]) / step >= 1:
            crossing = pixel["memory"] + step
            share = (crossing - before) / (level - before) if (crossing - before) * step > 0 else 0
            t_us = max(start_us + min(share, 1.0) * (end_us - start_us), pixel["ready_us"])
            if pixel["ready_us"] >= end_us:
                waiting = True
                break
            t_us = min(np.floor(t_us), end_us - 1)
            events[n, 0], events[n, 1], events[n, 2], events[n, 3] = t_us, i, rising, pixel["cause"]
            pixel["memory"], pixel["ready_us"] = crossing, t_us + refractory_us
            n += 1
        pixel["active"] = waiting or level != pixel["target"]
        active[n_active] = i
        n_active += pixel["active"]
    return events[:n], n_active


def _pixels(first: Frame) -> np.ndarray:
    pixels = np.zeros(first.image.size, _PIXEL)
    pixels["seen"], pixels["inverse_depth"] = first.ids.ravel(), first.inverse_depth.ravel()
    return pixels


class RealisticSensor:
    """Each pixel remembers a log brightness, and fires when it has moved by a threshold."""

    def __init__(self, scenario: Scenario, first: Frame, seed: list[int], eye: int = 0) -> None:
        self._settings, self._seed = scenario.sensor, seed
        value, n = scenario.sensor.value, first.image.size
        chip = np.random.default_rng([scenario.seed, 2, eye])  # one camera records all clips
        self._pixels = pixels = _pixels(first)
        thresholds = chip.normal(scenario.sensor.threshold, value("threshold_sd"), (2, n))
        floor = max(_MIN_THRESHOLD, scenario.sensor.threshold / 4)
        pixels["on"], pixels["off"] = np.maximum(thresholds, floor)
        self._hot = chip.choice(n, round(value("hot_share") * n), replace=False)
        pixels["target"] = pixels["level"] = np.log(first.image.ravel() + np.float32(DARK_LEVEL))
        pixels["memory"], pixels["ready_us"] = pixels["level"], -np.inf
        if value("leak_hz"):  # a sensor that has run for a while is part-way to its next event
            pixels["memory"] += np.random.default_rng(seed).uniform(-pixels["on"], pixels["off"])
        self._active, self._n_active = np.empty(n + 1, np.int32), 0
        self._blocks: dict[int, np.ndarray] = {}
        self._rate = 2 * math.pi * value("cutoff_hz") / 1e6 or math.inf
        self._refractory_us = float(math.ceil(value("refractory_us")))

    def sense(self, frame: Frame, start_us: int, end_us: int) -> np.ndarray:
        pixels, gain = self._pixels, 1 - math.exp(-self._rate * (end_us - start_us))
        _attribute(pixels, frame.changed, frame.ids, frame.inverse_depth)
        n = _expose(pixels, frame.changed, frame.image, self._active, self._n_active)
        events, self._n_active = _fire(
            pixels, self._active[:n], gain, self._refractory_us, start_us, end_us
        )
        return events

    def noise(self, start_us: int, end_us: int) -> np.ndarray:
        blocks = range(start_us // _NOISE_BLOCK_US, (end_us - 1) // _NOISE_BLOCK_US + 1)
        self._blocks = {
            b: self._blocks[b] if b in self._blocks else self._draw_noise(b) for b in blocks
        }
        events = np.concatenate(list(self._blocks.values()))
        return events[(events[:, 0] >= start_us) & (events[:, 0] < end_us)]

    def _draw_noise(self, block: int) -> np.ndarray:
        """Three Poisson processes: leaks, which are ON, shot noise and hot pixels."""
        rng, value = np.random.default_rng([*self._seed, block + 1]), self._settings.value
        n = len(self._pixels)
        rates_hz = (
            n * value("leak_hz"),
            n * value("shot_hz"),
            len(self._hot) * self._settings.hot_hz,
        )
        leaks, shots, hot = rng.poisson(np.array(rates_hz) * _NOISE_BLOCK_US / 1e6)
        pixel = np.append(rng.integers(n, size=leaks + shots), rng.choice(self._hot, hot))
        polarity = np.append(np.ones(leaks, int), rng.integers(2, size=shots + hot))
        t_us = block * _NOISE_BLOCK_US + rng.integers(_NOISE_BLOCK_US, size=len(pixel))
        return np.column_stack([t_us, pixel, polarity, np.full(len(pixel), NOISE_ID)])


class FrameDifferenceSensor:
    """Eq. 7 of ANTShapes: one event where a pixel differs from the last frame by more than β."""

    def __init__(self, scenario: Scenario, first: Frame, seed: list[int], eye: int = 0) -> None:
        self._beta, self._pixels = scenario.sensor.beta, _pixels(first)
        self._before = first.image.ravel().copy()

    def sense(self, frame: Frame, start_us: int, end_us: int) -> np.ndarray:
        changed = frame.changed
        _attribute(self._pixels, changed, frame.ids, frame.inverse_depth)
        now = frame.image.ravel()[changed]
        difference = now - self._before[changed]
        self._before[changed] = now
        fired = np.abs(difference) > self._beta
        pixel = changed[fired]
        t_us = np.full(len(pixel), start_us, np.int64)
        return np.column_stack([t_us, pixel, difference[fired] > 0, self._pixels["cause"][pixel]])

    def noise(self, start_us: int, end_us: int) -> np.ndarray:
        return np.empty((0, 4), np.int64)


SENSORS: dict[str, type[EventSensor]] = {
    "realistic": RealisticSensor,
    "frame-difference": FrameDifferenceSensor,
}
