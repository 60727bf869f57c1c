"""The host's encoding: each pixel says how long ago an edge last reached it."""

from dataclasses import dataclass

import numpy as np

from oddspike.jit import kernel
from oddspike.network import Shape
from oddspike.ops import LayerOps
from oddspike.recording import WINDOW_US
from oddspike.spikes import Spikes

STEPS_PER_WINDOW = 2
STEP_US = WINDOW_US // STEPS_PER_WINDOW
CELL = 8
"""The side of a cell of the score map, in the network's pixels."""
AGE_EDGES = (0, 1, 2, 4, 7)
N_AGES = len(AGE_EDGES) - 1
QUIET_BINS = 4
"""An event is an onset when its pixel has had none of that polarity for so long…"""
BUSY_BINS = 12
"""…or no onset for so long, so that a pixel that never rests is still heard."""
_LONG_AGO_US = -(2**62)
_COUNTED_US, _ONSET_US, _EVENT_US, _RUN = range(4)


@dataclass(frozen=True)
class Encoding:
    """The scales in space and time at which a scene is seen."""

    sensor_width: int
    sensor_height: int
    cell_px: int
    """How many of the sensor's pixels are binned into ``CELL`` of the network's."""
    time_bin_us: int
    """The unit in which ages are told: the time in which a usual edge moves about a pixel."""
    burst: int = 1
    """Events count only in runs of this many, each within a time bin. Noise seldom makes runs."""
    interlaced: bool = False
    """Whether there are twice as many frames, and every other one is moved a pixel up and left.

    Neurons stand at every second row and column. So they see twice as many pixels, in turns.
    """
    age_edges: tuple[float, ...] = AGE_EDGES
    """The borders, in time bins, of the ages that a frame tells apart. Older onsets are dropped."""
    frames_per_window: int = STEPS_PER_WINDOW
    flush_steps: int = 0
    """The empty steps that follow each frame, and carry it through the chip's layers."""
    clocked: bool = False
    """Whether frames start only once the ages have filled, and each has a *clock spike*.

    That is a spike at the first pixel of a last channel. It tells an empty frame from no frame.
    """
    padded: bool = False
    """Whether silent pixels, on the right and below, fill the frame up to whole cells."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "age_edges", tuple(self.age_edges))  # JSON gives a list

    @property
    def steps_per_window(self) -> int:
        return (self.frames_per_window << self.interlaced) * (1 + self.flush_steps)

    @property
    def step_us(self) -> int:
        return WINDOW_US // self.steps_per_window

    @property
    def view(self) -> tuple[int, int]:
        """The sensor's height and width, in the network's pixels."""
        height, width = (
            (side - 1) * CELL // self.cell_px + 1
            for side in (self.sensor_height, self.sensor_width)
        )
        return height, width

    @property
    def shape(self) -> Shape:
        """The network's input. Channel ``2 · age + polarity`` holds the onsets of that age."""
        height, width = (CELL * n for n in self.cells) if self.padded else self.view
        return 2 * (len(self.age_edges) - 1) + self.clocked, height, width

    @property
    def memory_us(self) -> int:
        """How long an onset is remembered."""
        return round(self.age_edges[-1] * self.time_bin_us)

    @property
    def cells(self) -> tuple[int, int]:
        """The rows and columns of the score map, which holds at least one patch."""
        height, width = self.view
        return max(-(-height // CELL), 2), max(-(-width // CELL), 2)


@kernel
def _find_onsets(
    events: np.ndarray,
    binned: np.ndarray,
    time_bin_us: int,
    burst: int,
    pixels: np.ndarray,
    out: np.ndarray,
) -> int:
    n = 0
    for i in range(len(events)):
        # Unsigned indices spare numba a test for being negative at each use.
        x, y = binned[np.uint16(events[i]["x"])], binned[np.uint16(events[i]["y"])]
        t_us, p = events[i]["t"], np.uint8(events[i]["p"])
        if burst > 1:
            follows = t_us - pixels[y, x, p, _EVENT_US] <= time_bin_us
            pixels[y, x, p, _EVENT_US] = t_us
            pixels[y, x, p, _RUN] = pixels[y, x, p, _RUN] + 1 if follows else 1
            if pixels[y, x, p, _RUN] < burst:
                continue
        quiet = t_us - pixels[y, x, p, _COUNTED_US] > QUIET_BINS * time_bin_us
        onset = quiet | (t_us - pixels[y, x, p, _ONSET_US] > BUSY_BINS * time_bin_us)
        pixels[y, x, p, _COUNTED_US] = t_us
        pixels[y, x, p, _ONSET_US] = t_us if onset else pixels[y, x, p, _ONSET_US]
        out[n, 0], out[n, 1], out[n, 2], out[n, 3] = x, y, t_us, p
        n += onset
    return n


@kernel
def _index_onsets(
    onsets: np.ndarray,
    width: int,
    channels: int,
    bounds: np.ndarray,
    shifts: np.ndarray,
    clocks: np.ndarray,
    offsets: np.ndarray,
    index: np.ndarray,
) -> None:
    n = 0
    for frame in range(len(bounds)):
        index[n] = channels - 1
        n += clocks[frame]
        for age in range(bounds.shape[1] - 2, -1, -1):
            of_age = onsets[bounds[frame, age + 1] : bounds[frame, age]]
            for i in range(len(of_age)):
                x, y = of_age[i, 0] - shifts[frame], of_age[i, 1] - shifts[frame]
                index[np.uint64(n)] = (y * width + x) * channels + 2 * age + of_age[i, 3]
                n += (x | y) >= 0
        offsets[frame + 1] = n


def _frames(onsets: np.ndarray, encoding: Encoding, frames: np.ndarray) -> Spikes:
    """The steps of the numbered frames. A frame has a spike for each onset that it remembers."""
    period = 1 + encoding.flush_steps
    ends_us = (frames + 1) * encoding.step_us * period
    ages_us = np.rint(np.multiply(encoding.age_edges, encoding.time_bin_us)).astype(np.int64)
    bounds = np.searchsorted(onsets[:, 2], ends_us[:, None] - ages_us)
    clocks = (ends_us >= encoding.memory_us) & encoding.clocked
    bounds[clocks != encoding.clocked] = 0
    offsets = np.zeros(len(frames) + 1, np.int64)
    index = np.empty(np.sum(bounds[:, 0] - bounds[:, -1] + clocks) + 1, np.int32)
    channels, _, width = encoding.shape
    shifts = frames & encoding.interlaced
    _index_onsets(onsets, width, channels, bounds, shifts, clocks, offsets, index)
    return Spikes(encoding.shape, offsets.repeat(period)[period - 1 :], index[: offsets[-1]])


class Encoder:
    """Encodes one recording, a few windows at a time.

    Keeping only the first event of each burst removes most of the dependence on contrast.
    """

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        longest = max(encoding.sensor_width, encoding.sensor_height)
        self._binned = np.arange(longest, dtype=np.uint32) * CELL // encoding.cell_px
        self._n_fields = 4 if encoding.burst > 1 else 2
        self._pixels = np.full((*encoding.shape[1:], 2, self._n_fields), _LONG_AGO_US)
        self._recent = np.empty((0, 4), np.int64)
        self._n_events = self._n_spikes = 0

    def onsets(self, events: np.ndarray) -> np.ndarray:
        """The onsets among the next events, as rows of x, y, time and polarity."""
        out = np.empty((len(events), 4), np.int64)
        self._n_events += len(events)
        time_bin_us, burst = self._encoding.time_bin_us, self._encoding.burst
        n = _find_onsets(events, self._binned, time_bin_us, burst, self._pixels, out)
        return out[:n].copy()

    def __call__(self, events: np.ndarray, first_window: int, n_windows: int) -> Spikes:
        onsets = np.concatenate([self._recent, self.onsets(events)])
        horizon_us = (first_window + n_windows) * WINDOW_US - self._encoding.memory_us
        self._recent = onsets[np.searchsorted(onsets[:, 2], horizon_us) :]
        each = self._encoding.frames_per_window << self._encoding.interlaced
        frames = first_window * each + np.arange(n_windows * each)
        spikes = _frames(onsets, self._encoding, frames)
        self._n_spikes += len(spikes.index)
        return spikes

    def ops(self) -> LayerOps:
        """An event costs two operations for each thing its pixel remembers, and a spike one."""
        total = 2 * self._n_fields * self._n_events + self._n_spikes
        return LayerOps("encoding", on_host=True, accumulates=total)
