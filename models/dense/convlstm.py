"""``convlstm-ae``: the spatiotemporal autoencoder of Chong and Tay (2017)."""

from itertools import pairwise

from torch import Tensor, nn

from oddspike.models.dense.layers import ConvLstm, double, halve, head, zero_state
from oddspike.models.dense.recurrent import RecurrentNetwork
from oddspike.models.surfaces.model import SurfaceModel
from oddspike.models.surfaces.network import SurfaceSettings

_TEMPORAL_WIDTHS = (32, 16, 32)
_STRIDE = 8


class ConvLstmNetwork(RecurrentNetwork):
    """A spatial autoencoder around a temporal one of three convolutional LSTMs."""

    predicts = False

    def __init__(self, settings: SurfaceSettings) -> None:
        super().__init__(settings)
        self.encoder = nn.Sequential(halve(settings.polarities, 16), halve(16, 32), halve(32, 32))
        self.lstms = nn.ModuleList(ConvLstm(a, b) for a, b in pairwise([32, *_TEMPORAL_WIDTHS]))
        self.decoder = nn.Sequential(double(32, 32), double(32, 16), head(16, settings.polarities))

    def initial_state(self, position: Tensor) -> tuple[Tensor, ...]:
        return tuple(
            zero_state(position, width, _STRIDE) for width in _TEMPORAL_WIDTHS for _ in range(2)
        )

    def step(self, surface: Tensor, position: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        features, after = self.encoder(surface), []
        for lstm, out, cell in zip(self.lstms, state[::2], state[1::2], strict=True):
            features, cell = lstm([features], out, cell)
            after += [features, cell]
        return self.decoder(features), *after


class ConvLstmAutoencoder(SurfaceModel):
    network_type = ConvLstmNetwork
    defaults = SurfaceSettings(steps=1400, batch=8, history=5, learning_rate=4e-3)
