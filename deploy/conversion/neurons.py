"""snnTorch's neurons in terms of the chip's."""

from dataclasses import replace
from typing import Any

import numpy as np
import snntorch

from oddspike.deploy.conversion.folding import Signal, Unconvertible
from oddspike.deploy.conversion.marks import as_array
from oddspike.deploy.conversion.quantise import FloatLayer, leaky_layer, per_channel

_KINDS = (snntorch.Leaky, snntorch.RLeaky, snntorch.Synaptic, snntorch.RSynaptic)


def check_neuron(neuron: Any) -> None:
    if not any(type(neuron).forward is kind.forward for kind in _KINDS):
        raise Unconvertible(
            f"the chip has no {type(neuron).__name__} neuron. "
            "Use Leaky, Synaptic, RLeaky or RSynaptic"
        )
    if neuron.inhibition:
        raise Unconvertible("the chip cannot pick one winner in a step. Set inhibition=False")
    if np.any(as_array(neuron.graded_spikes_factor) != 1):
        raise Unconvertible(
            "its spikes are graded. Move graded_spikes_factor into the next weights"
        )


def float_layer(
    name: str, neuron: Any, drive: Signal, stayed_high: bool
) -> tuple[FloatLayer, str | None]:
    """The nearest that the chip can do, and how that differs from the neuron, if it does."""
    beta, threshold = (
        per_channel(as_array(getattr(neuron, field)), drive.shape, field)
        for field in ("beta", "threshold")
    )
    beta, rule, late = beta.clip(0, 1), neuron.reset_mechanism, neuron.reset_delay
    difference = (
        "its state_quant gives way to the chip's own rounding" if neuron.state_quant else None
    )
    if rule == "zero" and late and not isinstance(neuron, snntorch.Leaky):
        difference = (
            "snnTorch ignores its input for a step after a spike (reset_delay=False does not)"
        )
    if hasattr(neuron, "alpha"):
        alpha = per_channel(as_array(neuron.alpha), drive.shape, "alpha").clip(0, 1)
        if rule != "zero":
            difference = (
                "it resets to zero, because the chip has two states and its rule needs three "
                "(reset_mechanism='zero' with reset_delay=False is exact)"
            )
        return FloatLayer(name, drive, alpha, beta, threshold), difference
    if rule == "zero":
        return leaky_layer(name, drive, beta, threshold, "zero"), difference
    if rule == "subtract" and stayed_high and not late:
        difference = (
            "snnTorch doubles the threshold of a neuron that stays above it after a reset "
            "(reset_delay=True does not)"
        )
    layer = leaky_layer(name, drive, beta, threshold, threshold * (rule == "subtract"))
    return layer if late else replace(layer, subtract=layer.subtract * beta), difference
