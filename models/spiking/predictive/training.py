"""Training the predictive detector through its spikes, on small crops around activity."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from oddspike.engine import Backend
from oddspike.model import FitOptions, TrainingData
from oddspike.models.settings import Settings
from oddspike.models.spiking.encoding import CELL, N_AGES, STEPS_PER_WINDOW, Encoder, Encoding
from oddspike.models.spiking.hybrid.coincidence import RINGS, coincidence_layers
from oddspike.models.spiking.hybrid.linear import as_affine
from oddspike.models.spiking.layers import TrainedLayer, to_network
from oddspike.models.spiking.pooling import Pool
from oddspike.models.spiking.predictive.readout import Forecast
from oddspike.models.spiking.scene import choose_encoding, require_activity, spread_over
from oddspike.models.training.loop import Objective, seeded, train
from oddspike.network import Network
from oddspike.recording import Recording

CROP_CELLS, CROP_WINDOWS, BATCH = 6, 4, 4
_CROPS_PER_STRETCH, _MAX_CROPS, _STEPS = 8, 4000, 5000

Crop = tuple[np.ndarray, np.ndarray]
"""Input by step, row and column, a bit for each channel; and the next windows' counts."""


class Forecaster(nn.Module):
    """Three spiking layers down to one site for each cell, and the host's linear map."""

    def __init__(self, n_targets: int) -> None:
        super().__init__()
        self.layers = (
            TrainedLayer(2 * N_AGES, 16, 4, beta=0.5, gain=4),
            TrainedLayer(16, 32, 4, beta=0.5, gain=3),
            TrainedLayer(32, 64, 4, beta=0.5, gain=3),
        )
        self.stack = nn.Sequential(*self.layers)
        self.head = nn.Linear(32, n_targets)
        nn.init.zeros_(self.head.weight)

    def error(self, spikes: Tensor, counts: Tensor) -> Tensor:
        """Pools as the host does. A crop's outer cells see too little to be judged."""
        context = spikes[:, :, 1:-1, 1:-1].unflatten(0, (-1, STEPS_PER_WINDOW)).sum(1)
        predicted = self.head(context[..., ::2] + context[..., 1::2])
        return functional.mse_loss(predicted, counts[:, :, 1:-1, 1:-1].sqrt())

    def loss(self, ages: Tensor, counts: Tensor) -> Tensor:
        return self.error(self.stack(ages), counts)


def fit_forecast(
    data: TrainingData, options: FitOptions, backend: Backend
) -> tuple[Encoding, Network, Forecast]:
    Settings().overridden(options.settings)
    encoding = choose_encoding(data.normal, data.sensor_size)
    targets = coincidence_layers(RINGS["motion"])
    rng, crops = np.random.default_rng(options.seed), list[Crop]()
    network = to_network(targets, encoding, backend)
    for recording in spread_over(data.normal):
        found = _crops(recording, encoding, network, backend, rng)
        crops += islice(found, _MAX_CROPS - len(crops))
        if len(crops) == _MAX_CROPS:
            break
    require_activity(len(crops))
    n_fitted = len(crops) * 9 // 10
    with seeded(options.seed):
        module = Forecaster(crops[0][1].shape[-1])
    train(
        module,
        [Objective(module.parameters(), module.loss, learning_rate=1e-2)],
        lambda rng: _batch([crops[i] for i in rng.integers(n_fitted, size=BATCH)]),
        steps=_STEPS,
        options=options,
        label="forecast",
        held_out=[_batch(crops[n_fitted :: 1 + len(crops) // 1000])],
    )
    layers = OrderedDict((f"layer{i + 1}", a.for_chip()) for i, a in enumerate(module.layers))
    network = to_network({"context": nn.Sequential(layers), **targets}, encoding, backend)
    weight, bias = (p.numpy(force=True) for p in (module.head.weight, module.head.bias))
    return encoding, network, Forecast(as_affine(weight.T, bias))


def _crops(
    recording: Recording,
    encoding: Encoding,
    network: Network,
    backend: Backend,
    rng: np.random.Generator,
) -> Iterator[Crop]:
    """Crops around the cells with edges, from each stretch of a few windows."""
    inputs = Encoder(encoding)(recording.events, 0, recording.n_windows)
    with closing(backend.engine(network)) as engine:
        counts = Pool(network, encoding)(engine.run(inputs))
    margin = CROP_CELLS // 2
    for first in range(1, len(counts) - CROP_WINDOWS, CROP_WINDOWS):
        later = counts[first + 1 : first + 1 + CROP_WINDOWS]
        cells = np.argwhere(later[..., -1].sum(axis=0) >= CROP_WINDOWS)
        steps = inputs.steps(first * STEPS_PER_WINDOW, (first + CROP_WINDOWS) * STEPS_PER_WINDOW)
        bits = np.packbits(steps.to_dense().transpose(0, 2, 3, 1), axis=-1)
        bits, later = (
            _padded(bits, (margin * CELL, 2 * margin * CELL)),
            _padded(later, (margin,) * 2),
        )
        for cell in rng.permutation(cells)[:_CROPS_PER_STRETCH]:
            yield _square(bits, cell * CELL, CROP_CELLS * CELL), _square(later, cell, CROP_CELLS)


def _padded(pictures: np.ndarray, widths: tuple[int, ...]) -> np.ndarray:
    return np.pad(pictures, ((0, 0), widths, widths, (0, 0)))


def _square(pictures: np.ndarray, corner: np.ndarray, side: int) -> np.ndarray:
    top, left = corner
    return pictures[:, top : top + side, left : left + side].copy()


def _batch(crops: Sequence[Crop]) -> list[Tensor]:
    bits, counts = (np.stack(column, axis=1) for column in zip(*crops, strict=True))
    return [torch.from_numpy(part).float() for part in (np.unpackbits(bits, axis=-1), counts)]
