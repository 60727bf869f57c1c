"""Counts the operations of any torch module by running it, under the rule of ``LayerOps``."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from oddspike.ops import LayerOps


def count_ops(module: nn.Module, inputs: Sequence[Tensor]) -> tuple[LayerOps, ...]:
    """The work of ``module(*inputs)``, by the name of the submodule that does it.

    Convolutions and matrix products are multiply-accumulates, padding included, as in torch's
    own counter. Each output of an element-wise step, such as a ReLU, and each input of a pooling
    or a sum is one accumulate. A bias starts its sum, and moving data is free.
    """
    counter = _Counter(FlopCounterMode(display=False))
    hooks = []
    for name, part in module.named_modules():
        hooks += [
            part.register_forward_pre_hook(lambda *_, name=name: counter.names.append(name)),
            part.register_forward_hook(lambda *_: counter.leave()),
        ]
    try:
        with torch.no_grad(), counter.flops, counter:
            module(*inputs)
    finally:
        for hook in hooks:
            hook.remove()
    return tuple(
        LayerOps(
            name or "element-wise",
            accumulates=counts["steps"],
            multiply_accumulates=counts["products"],
            dense_multiply_accumulates=counts["products"],
            active_sites=counts["sites"],
            sites=counts["sites"],
        )
        for name, counts in counter.layers.items()
    )


def repeated(layer: LayerOps, times: int) -> LayerOps:
    """A layer's work, multiplied by ``times``."""
    counts = {k: v * times for k, v in vars(layer).items() if k not in ("name", "on_host")}
    return replace(layer, **counts)


class _Counter(TorchFunctionMode):
    """Books each torch call to the submodule that is running."""

    def __init__(self, flops: FlopCounterMode) -> None:
        super().__init__()
        self.flops = flops
        self.names: list[str] = []
        self.layers: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def leave(self) -> None:
        self.names.pop()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, flops_before = kwargs or {}, self.flops.get_total_flops()
        out = func(*args, **kwargs)
        products = (self.flops.get_total_flops() - flops_before) // 2
        work = _other_work(func.__name__.strip("_"), [*args, *kwargs.values()], out)
        if work or products:
            self.layers[self.names[-1]].update(work, products=products)
        return out


def _other_work(name: str, args: Sequence[Any], out: Any) -> dict[str, int]:
    """The accumulates of one call of the torch function ``name``, or a convolution's sites."""
    if name.startswith("conv"):
        return {"sites": (args[0] if "transpose" in name else out)[:, 0].numel()}
    if name in ("max_pool2d", "avg_pool2d"):
        return {"steps": out.numel() * int(np.broadcast_to(args[1], 2).prod())}
    if name in ("sum", "mean", "amax"):
        return {"steps": args[0].numel()}
    if name != "clone" and isinstance(out, Tensor) and hasattr(torch.ops.aten, name):
        forms = getattr(torch.ops.aten, name)
        if any(torch.Tag.pointwise in getattr(forms, form).tags for form in forms.overloads()):
            return {"steps": out.numel()}
    return {}
