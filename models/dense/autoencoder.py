"""``conv-ae``: the convolutional autoencoder of Hasan et al. (2016)."""

from torch import Tensor, nn

from oddspike.models.dense.layers import conv, double, halve, head
from oddspike.models.surfaces.model import SurfaceModel
from oddspike.models.surfaces.network import SurfaceNetwork, SurfaceSettings

_CODE_CHANNELS = 8


class AutoencoderNetwork(SurfaceNetwork):
    """Rebuilds a stack of surfaces from a code that is too small for all but familiar motion."""

    predicts = False

    def __init__(self, settings: SurfaceSettings) -> None:
        super().__init__(settings)
        channels = self.n_windows * settings.polarities
        self.encoder = nn.Sequential(
            halve(channels, 32), halve(32, 48), halve(48, 64), nn.Conv2d(64, _CODE_CHANNELS, 1)
        )
        self.decoder = nn.Sequential(
            conv(_CODE_CHANNELS, 64),
            double(64, 48),
            conv(48, 48),
            double(48, 16),
            head(16, channels),
        )

    def logits(self, frames: Tensor, position: Tensor) -> Tensor:
        return self.decoder(self.encoder(frames))


class ConvAutoencoder(SurfaceModel):
    network_type = AutoencoderNetwork
    defaults = SurfaceSettings(history=3, steps=3400)
