"""snnTorch's neurons in terms of the chip's."""

from dataclasses import replace
from typing import Any

import numpy as np
import snntorch
import torch

from oddspike.deploy.conversion.float_layers import (
    FloatLayer,
    graded_layer,
    leaky_layer,
    per_channel,
    per_neuron,
)
from oddspike.deploy.conversion.folding import Signal, Unconvertible
from oddspike.deploy.conversion.marks import as_array

_KINDS = (snntorch.Leaky, snntorch.RLeaky, snntorch.Synaptic, snntorch.RSynaptic)
_EXACT = "Synaptic and RLeaky are exact with reset_mechanism='zero' and reset_delay=False"


def check_neuron(neuron: Any) -> None:
    """Refuse an snnTorch neuron that the chip can neither run nor approximate."""
    if not any(type(neuron).forward is kind.forward for kind in _KINDS):
        raise Unconvertible(
            f"the chip has no {type(neuron).__name__} neuron. "
            "Use Leaky, Synaptic, RLeaky or RSynaptic"
        )
    if neuron.inhibition:
        raise Unconvertible("the chip cannot pick one winner in a step. Set inhibition=False")
    if np.any(as_array(neuron.graded_spikes_factor) != 1):
        raise Unconvertible(
            "its spikes are scaled. Move graded_spikes_factor into the next weights"
        )
    has_memory = any(as_array(getattr(neuron, key, 0)).max() > 0 for key in ("alpha", "beta"))
    if is_graded(neuron) and (has_memory or neuron.reset_mechanism != "none"):
        raise Unconvertible(
            "the chip's graded neurons have no state. Set beta=0 and reset_mechanism='none'"
        )
    is_rsynaptic = isinstance(neuron, snntorch.RSynaptic)
    if is_rsynaptic and neuron.reset_mechanism == "zero" and not neuron.reset_delay:
        raise Unconvertible(
            "reset_delay=False has no effect in snnTorch's RSynaptic, which ignores its input for "
            "a step after each spike, and the chip cannot. Use Synaptic with reset_delay=False, "
            "and add the last step's weighted spikes to its input"
        )


def is_graded(neuron: Any) -> bool:
    """Whether a neuron's spike function is ReLU. The only other one allowed is the unit step."""
    excess = torch.tensor([-1e4, -2, -1e-3, 1e-3, 0.3, 2, 1e4])
    with torch.no_grad():
        sent = neuron.spike_grad(excess.clone()).cpu().float()
    if not (torch.equal(sent, excess.relu()) or torch.allclose(sent, (excess > 0).float())):
        raise Unconvertible(
            "its spike_grad gives neither spikes of 0 and 1 nor graded ones. Use a function of "
            "snntorch.surrogate, or torch.relu"
        )
    return torch.equal(sent, excess.relu())


def float_layer(
    name: str, neuron: Any, drive: Signal, stayed_high: bool
) -> tuple[FloatLayer, str | None]:
    """The nearest that the chip can do, and how that differs from the neuron, if it does."""
    beta = per_channel(as_array(neuron.beta), drive.shape, "beta").clip(0, 1)
    threshold = per_neuron(as_array(neuron.threshold), drive.shape)
    rule, late = neuron.reset_mechanism, neuron.reset_delay
    difference = (
        "its state_quant gives way to the chip's own rounding" if neuron.state_quant else None
    )
    if is_graded(neuron):
        return graded_layer(name, drive.affine(1.0, -threshold)), difference
    if not (beta.any() or hasattr(neuron, "alpha") or rule == "subtract"):
        # Without memory, a lower threshold is the same as a higher bias.
        highest = np.broadcast_to(threshold.max(axis=(1, 2), keepdims=True), drive.shape)
        drive, threshold = drive.affine(1.0, highest - threshold), highest
    threshold = per_channel(threshold, drive.shape, "threshold")
    if rule == "zero" and late and not isinstance(neuron, snntorch.Leaky):
        difference = f"snnTorch ignores its input for a step after a spike ({_EXACT})"
    if hasattr(neuron, "alpha"):
        alpha = per_channel(as_array(neuron.alpha), drive.shape, "alpha").clip(0, 1)
        if rule != "zero":
            difference = (
                "it resets to zero, because the chip has two states and its rule needs three "
                f"({_EXACT})"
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
