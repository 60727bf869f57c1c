"""Counts the operations of any torch module by running it, under the rule of ``LayerOps``."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from oddspike.ops import LayerOps

_aten = torch.ops.aten
_PRODUCTS = (_aten.mm, _aten.addmm, _aten.bmm)
_POOLS = (_aten.max_pool2d_with_indices, _aten.avg_pool2d)
_REDUCTIONS = (_aten.sum, _aten.mean, _aten.amax)


def count_ops(module: nn.Module, inputs: Sequence[Tensor]) -> tuple[LayerOps, ...]:
    """The work of one call, by the name of the submodule that does it.

    Convolutions and matrix products are multiply-accumulates, padding included, as in torch's
    own counter. Each output of an element-wise step, such as a ReLU, and each input of a pooling
    or a sum is one accumulate. A bias starts its sum, and moving data is free.
    """
    counter = _Counter()
    hooks = []
    for name, part in module.named_modules():
        hooks += [
            part.register_forward_pre_hook(lambda *_, name=name: counter.names.append(name)),
            part.register_forward_hook(lambda *_: counter.leave()),
        ]
    try:
        with torch.no_grad(), counter:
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
    """The work of so many calls."""
    counts = {k: v * times for k, v in vars(layer).items() if k not in ("name", "on_host")}
    return replace(layer, **counts)


class _Counter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []
        self.layers: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def leave(self) -> None:
        self.names.pop()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        out = func(*args, **(kwargs or {}))
        if work := _work(func, args, out):
            self.layers[self.names[-1]].update(work)
        return out


def _work(func: Any, args: Sequence[Any], out: Any) -> dict[str, int]:
    kind = func.overloadpacket
    if kind is _aten.convolution:
        source, weight, transposed = args[0], args[1], args[6]
        sites = (source if transposed else out)[:, 0].numel()
        return {"products": sites * weight.numel(), "sites": sites}
    if kind in _PRODUCTS:
        return {"products": out.numel() * args[-1].shape[-2]}
    if kind in _POOLS:
        pooled, size = out[0] if isinstance(out, tuple) else out, args[1]
        return {"steps": pooled.numel() * size[0] * size[-1]}
    if kind in _REDUCTIONS:
        return {"steps": args[0].numel()}
    if torch.Tag.pointwise in func.tags and kind is not _aten.clone:
        return {"steps": out.numel()}
    return {}
