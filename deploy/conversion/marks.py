"""What the tracer knows about a tensor that stems from the input or from a neuron.

A mark holds a recipe, which is followed only for the last step. So an operation is refused only if
it really feeds a neuron or an output.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from oddspike.deploy.conversion.float_layers import FloatLayer
from oddspike.deploy.conversion.folding import Signal, Unconvertible
from oddspike.network import Conv, Shape

DERIVED = ""
"""In ``Mark.spikes_of``: pooled or delayed spikes, whose layer only their recipe knows."""


@dataclass
class Scope:
    """What a recipe is followed in."""

    step: int
    """The step of the neurons that it feeds."""
    binary: set[str]
    """The sources whose spikes are all 0 or 1."""
    layers: dict[str, FloatLayer]
    """The layers so far, to which pooling adds its own."""
    relus: dict[str, "Mark"] = field(default_factory=dict)
    """For each call of ReLU, its layer's spikes at its step, which are known only after the run."""


Recipe = Callable[[Scope], Signal]


@dataclass(frozen=True)
class Mark:
    recipe: Recipe
    spikes_of: frozenset[str] = frozenset()
    """The layers of which this is the spikes, perhaps stacked or summed over time."""
    voltage_of: frozenset[str] = frozenset()
    over_time: bool = False
    """Whether the tensor has an axis of steps before that of the batch."""
    max_pool: Conv | None = None
    """A maximum that is yet to be taken over currents, which only neurons can approximate."""


def mark_of(value: Any) -> Mark | None:
    return getattr(value, "_oddspike_mark", None)


def set_mark(tensor: Any, mark: Mark) -> Any:
    tensor._oddspike_mark = mark
    return tensor


def refusal(reason: str) -> Recipe:
    def refuse(scope: Scope) -> Signal:
        raise Unconvertible(reason)

    return refuse


def spike_mark(source: str, shape: Shape, step: int) -> Mark:
    return Mark(
        lambda scope: Signal.of_spikes(source, shape).delayed(scope.step - step),
        frozenset({source}),
    )


def as_shape(sizes: Any) -> Shape:
    if len(sizes) not in (1, 3):
        raise Unconvertible(
            f"a step has the shape {tuple(sizes)}. Use (features,) or (channels, height, width)"
        )
    channels, height, width = (*sizes, 1, 1)[:3]
    return channels, height, width


def as_array(value: Any) -> np.ndarray:
    return torch.as_tensor(value).detach().cpu().double().numpy()


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def follow(mark: Mark | None, scope: Scope) -> Signal:
    """The signal that a marked tensor holds."""
    if mark is None:
        raise Unconvertible(
            "part of its input stems from neither the module's input nor a neuron. If that is the "
            "start of a delay, give a sample with more steps"
        )
    if mark.max_pool is not None:
        raise Unconvertible("max pooling must come directly before or after a layer of neurons")
    return mark.recipe(scope)
