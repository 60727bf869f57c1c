"""Core counts against Intel's compiler, from its output in the netx tutorials of lava-dl."""

import math

import numpy as np
import pytest

from oddspike.deploy import fit
from oddspike.deploy.rules import conv_shape
from oddspike.network import INPUT, Conv, Dense, GradedLayer, Layer, Network

# A convolution is its channels, kernel, stride and padding, and a dense layer is its size.
PILOTNET = [
    *((channels, 3, (2, 2), (0, 0)) for channels in (24, 36, 48)),
    (64, 3, (2, 1), (1, 0)),
    (64, 3, (1, 1), (0, 0)),
    *(100, 50, 10, 1),
]
YOLO_KP = [
    (channels, kernel, (stride, stride), (kernel // 2, kernel // 2))
    for channels, kernel, stride in zip(
        (16, 32, 64, 128, 256, 256, 512, 256, 512, 48),
        (3, 3, 3, 3, 3, 3, 3, 1, 3, 1),
        (2, 2, 2, 2, 1, 2, 1, 1, 1, 1),
        strict=True,
    )
]
INPUT_NEURONS = (3, 1, (1, 1), (0, 0))


def chain(input_shape, descriptions, graded):
    """The trained weights are not needed: a fit depends only on which of them are zero."""
    layers, source, shape = [], INPUT, input_shape
    for i, description in enumerate(descriptions):
        if isinstance(description, int):
            projection = Dense(source, np.full((description, math.prod(shape)), 2, np.int16))
            shape = description, 1, 1
        else:
            channels, kernel, stride, padding = description
            weight = np.full((channels, shape[0], kernel, kernel), 2, np.int16)
            projection = Conv(source, weight, stride, padding)
            shape = conv_shape(projection, shape)
        source, zero = f"layer{i}", np.zeros(shape[0], int)
        if graded:
            layers.append(GradedLayer(source, shape, (projection,), zero))
        else:
            layers.append(Layer(source, shape, (projection,), zero, zero, zero + 1, zero))
    return Network(input_shape, tuple(layers), (source,), graded)


FITTED = {
    "PilotNet, LIF": (
        ((3, 66, 200), [INPUT_NEURONS, *PILOTNET], False),
        [13, 25, 13, 3, 3, 2, 12, 1, 1, 1],
    ),
    "PilotNet, sigma-delta": (((3, 66, 200), PILOTNET, True), [25, 13, 3, 3, 2, 12, 1, 1, 1]),
    "YOLO-KP": (((3, 448, 448), YOLO_KP, True), [224, 112, 56, 28, 56, 16, 32, 14, 32, 4]),
}
HELD_OUT = {
    "MNIST": (((784, 1, 1), [128, 64, 10], False), 5),
    "Oxford": (((200, 1, 1), [256, 200], False), 5),
}


@pytest.mark.parametrize("name", FITTED)
def test_networks_that_the_limits_were_fitted_to(name):
    description, intel = FITTED[name]
    placed = fit(chain(*description), "loihi2")
    assert placed.cores == pytest.approx(sum(intel), rel=0.25) and not placed.obstacles
    for at, cores in zip(placed.placements, intel, strict=True):
        if isinstance(at.layer.projections[0], Conv):
            assert abs(at.cores - cores) <= 1, at.layer.name


@pytest.mark.parametrize("name", HELD_OUT)
def test_networks_that_were_held_out(name):
    description, intel = HELD_OUT[name]
    assert fit(chain(*description), "loihi2").cores == pytest.approx(intel, rel=0.25)
