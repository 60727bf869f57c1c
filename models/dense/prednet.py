"""``prednet``: the predictive coding network of Lotter et al. (2016)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from oddspike.models.dense.layers import ConvLstm, halve, head, zero_state
from oddspike.models.dense.recurrent import RecurrentNetwork
from oddspike.models.surfaces.model import SurfaceModel
from oddspike.models.surfaces.network import SurfaceSettings

_WIDTHS = (16, 16, 32)


class PredNetNetwork(RecurrentNetwork):
    """Each layer predicts its input, and passes up only its errors, split by sign.

    The lowest layer works on blocks of 2×2 pixels. A layer's state is its LSTM's, and its errors.
    """

    def __init__(self, settings: SurfaceSettings) -> None:
        super().__init__(settings)
        self.error_widths = errors = (8 * settings.polarities, *(2 * w for w in _WIDTHS[1:]))
        above = (*_WIDTHS[1:], 2)  # the top layer is given the position instead
        self.lstms = nn.ModuleList(
            ConvLstm(e + a, width) for e, a, width in zip(errors, above, _WIDTHS, strict=True)
        )
        self.predictions = nn.ModuleList(
            [
                head(_WIDTHS[0], settings.polarities),
                *(nn.Conv2d(w, w, 3, 1, 1) for w in _WIDTHS[1:]),
            ]
        )
        self.targets = nn.ModuleList(map(halve, errors, _WIDTHS[1:]))

    def initial_state(self, position: Tensor) -> tuple[Tensor, ...]:
        return tuple(
            zero_state(position, channels, 2 << depth)
            for widths in (_WIDTHS, _WIDTHS, self.error_widths)
            for depth, channels in enumerate(widths)
        )

    def step(self, surface: Tensor, position: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        n = len(_WIDTHS)
        outs, cells, errors = (list(state[i * n : (i + 1) * n]) for i in range(3))
        for i in reversed(range(n)):
            if i + 1 < n:
                above = F.interpolate(outs[i + 1], scale_factor=2.0)
            else:
                above = position[..., :: 2**n, :: 2**n].contiguous(
                    memory_format=torch.channels_last
                )
            outs[i], cells[i] = self.lstms[i]([errors[i], above], outs[i], cells[i])
        logits = self.predictions[0](outs[0])
        errors[0] = _by_sign(F.pixel_unshuffle(surface - logits.sigmoid(), 2))
        for i in range(1, n):
            target = self.targets[i - 1](errors[i - 1])
            errors[i] = _by_sign(target - self.predictions[i](outs[i]).relu())
        return logits, *outs, *cells, *errors


def _by_sign(difference: Tensor) -> Tensor:
    return torch.cat([difference, -difference], 1).relu_()


class PredNet(SurfaceModel):
    network_type = PredNetNetwork
    defaults = SurfaceSettings(steps=1000, batch=8, crop_px=32, history=6, learning_rate=6e-3)
