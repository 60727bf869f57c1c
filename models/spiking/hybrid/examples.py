"""Patches to learn from: the integer network's response to normal and to distorted activity."""

from collections.abc import Iterable, Sequence

import numpy as np

from oddspike.engine import Engine
from oddspike.evaluation import window_labels
from oddspike.models.spiking.encoding import CELL, Encoder, Encoding
from oddspike.models.spiking.hybrid.clips import DistortedClips
from oddspike.models.spiking.hybrid.patches import Patches, describe
from oddspike.models.spiking.pooling import Pool
from oddspike.models.spiking.scene import spread_over
from oddspike.models.spiking.synthetic import ANOMALIES, Distortion, slight
from oddspike.network import Network
from oddspike.recording import WINDOW_US, Recording, Truth, make_events

_MAX_ONSETS = 6_000_000
_CLIP_WINDOWS = 4
_EXACT_SHARE, _CROWDED_SHARE = 0.4, 0.3
_SPREAD, _MAX_DRIFT, _SHORT_S = 0.04, 0.2, 7.0


class Examples:
    """Draws short clips, and runs the network on them."""

    def __init__(
        self,
        normal: Sequence[Recording],
        encoding: Encoding,
        network: Network,
        engine: Engine,
        seed: int,
    ) -> None:
        clips, duration_s = [], 0.0
        for recording in spread_over(normal):
            clips.append(Encoder(encoding).onsets(recording.events))
            duration_s += recording.duration_us / 1e6
            if sum(map(len, clips)) > _MAX_ONSETS:
                break
        self._clips = DistortedClips(clips, encoding)
        self._encoding, self._engine, self._pool = encoding, engine, Pool(network, encoding)
        self._rng = np.random.default_rng(seed)
        _, height, width = encoding.shape
        self._binned = Encoding(width, height, CELL, encoding.time_bin_us, 1, encoding.interlaced)
        self._lead_windows = -(-encoding.memory_us // WINDOW_US)
        # A short recording shows few of the positions at which normal things may happen.
        self._drift = _MAX_DRIFT * min(_SHORT_S / duration_s, 1) ** 1.5

    def normal(self) -> Patches:
        """Activity that is nearly as recorded, and sometimes two stretches laid over each other."""
        n_layers = 1 + (self._rng.random() < _CROWDED_SHARE)
        return self._patches([self._slight() for _ in range(n_layers)])

    def anomalous(self, kind: str) -> Patches:
        return self._patches([self._slight().then(ANOMALIES[kind](self._rng))])

    def counts(self, recording: Recording) -> np.ndarray:
        """The pooled spikes of a recording as it is."""
        inputs = Encoder(self._encoding)(recording.events, 0, recording.n_windows)
        return self._pool(self._engine.run(inputs))

    def labelled(self, recording: Recording) -> tuple[Patches, Patches]:
        """The patches of normal windows, and those of anomalies.

        Where events carry their truth, a patch is anomalous only if most of its events are.
        """
        patches, truth = describe(self.counts(recording)), recording.truth or Truth()
        window, row, col = patches.positions
        anomalous = window_labels(truth.intervals, recording.n_windows)[window]
        normal = ~anomalous & (window >= self._lead_windows)
        if truth.anomalous is not None:
            events, cell_px = recording.events, self._encoding.cell_px
            votes = np.zeros((recording.n_windows, *self._encoding.cells))
            cells = events["t"] // WINDOW_US, events["y"] // cell_px, events["x"] // cell_px
            np.add.at(votes, cells, np.where(truth.anomalous, 1.0, -1.0))
            anomalous &= sum(votes[window, row + a, col + b] for a, b in np.ndindex(2, 2)) > 0
        return _chosen(patches, normal), _chosen(patches, anomalous)

    def _slight(self) -> Distortion:
        exact = self._rng.random() < _EXACT_SHARE
        return slight(self._rng, 0 if exact else _SPREAD, self._drift)

    def _patches(self, layers: Iterable[Distortion]) -> Patches:
        duration_us = (self._lead_windows + _CLIP_WINDOWS) * WINDOW_US
        onsets = np.concatenate([self._clips.cut(self._rng, d, duration_us) for d in layers])
        events = make_events(*onsets[np.argsort(onsets[:, 2])].T)
        inputs = Encoder(self._binned)(events, self._lead_windows, _CLIP_WINDOWS)
        return describe(self._pool(self._engine.run(inputs)))


def _chosen(patches: Patches, mask: np.ndarray) -> Patches:
    return Patches(patches.features[mask], patches.positions[:, mask], patches.weights[mask])


def joined(parts: Iterable[Patches]) -> Patches:
    features, positions, weights = zip(*parts, strict=True)
    return Patches(np.vstack(features), np.hstack(positions), np.hstack(weights))
