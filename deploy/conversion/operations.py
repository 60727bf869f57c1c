"""The torch calls that fold into synapses. A rule takes a call's result, then its arguments."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from oddspike.deploy.conversion.float_layers import any_spike_layer
from oddspike.deploy.conversion.folding import (
    Signal,
    Unconvertible,
    concatenate,
    numeric_padding,
    pair,
    window,
)
from oddspike.deploy.conversion.marks import (
    DERIVED,
    Mark,
    Scope,
    as_array,
    as_shape,
    follow,
    mark_of,
    refusal,
    set_mark,
    tensors_in,
)
from oddspike.network import Conv


@dataclass
class ReluCall:
    """One step of a layer of graded neurons that is written as a plain ReLU."""

    drive: Mark
    input: Tensor
    name: str = "relu"


class Tracer(TorchFunctionMode):
    """Marks the results of torch calls, except while ``paused``."""

    def __init__(self) -> None:
        super().__init__()
        self.paused = False
        self.relus: dict[str, ReluCall] = {}
        """In the order of the calls, under their keys in ``Scope.relus``."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "").strip("_")
        drive = mark_of(args[0]) if name == "relu" and args and not self.paused else None
        if drive and not drive.over_time and args[0].ndim in (2, 4):
            key = f"relu call {len(self.relus)}"
            self.relus[key] = ReluCall(drive, args[0].clone())
            mark = Mark(lambda scope: follow(scope.relus[key], scope), frozenset({key}))
            return set_mark(func(*args, **kwargs), mark)
        result = func(*args, **kwargs)
        if self.paused or name.endswith("_like") or name.startswith("new_"):
            return result
        marks = list(filter(None, map(mark_of, tensors_in([args, kwargs]))))
        if marks or name in ("conv2d", "linear"):
            for i, tensor in enumerate(tensors_in(args[0] if name == "setitem" else result)):
                call = ("getitem", (args[0], i), {}) if name == "unbind" else (name, args, kwargs)
                set_mark(tensor, _marked(tensor, marks, *call))
        return result


def _marked(result: Tensor, marks: list[Mark], name: str, args: Any, kwargs: Any) -> Mark:
    try:
        if name not in _RULES:
            raise Unconvertible(
                f"the chip has nothing like torch's {name!r}. Between neurons, use only Conv2d, "
                "Linear, BatchNorm, pooling, flattening, concatenation, sums, constant factors "
                "and, on one step at a time, ReLU"
            )
        mark = _RULES[name](result, *args, **kwargs)
    except Unconvertible as problem:
        mark = Mark(refusal(str(problem)))
    if name in _READ_OUTS and all(m.spikes_of or m.voltage_of for m in marks):
        spikes_of = frozenset().union(*(m.spikes_of for m in marks))
        voltage_of = frozenset().union(*(m.voltage_of for m in marks))
        return replace(mark, spikes_of=spikes_of, voltage_of=voltage_of)
    return mark


def _then(x: Tensor, change: Callable[[Signal], Signal], as_image: bool = False) -> Mark:
    """Signals keep their shape through a reshape, until something needs them ``as_image``."""
    mark, sizes = mark_of(x), x.shape[1:]

    def recipe(scope: Scope) -> Signal:
        signal = follow(mark, scope)
        return change(signal.reshaped(as_shape(sizes)) if as_image else signal)

    return Mark(recipe, over_time=bool(mark and mark.over_time))


def _column(values: Any, otherwise: float = 0.0) -> np.ndarray:
    return as_array(otherwise if values is None else values).reshape(-1, 1, 1)


def _conv2d(
    result: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Mark:
    padding = numeric_padding(padding, weight.shape[2:], dilation)

    def change(signal: Signal) -> Signal:
        conv = Conv("", as_array(weight), pair(stride), padding, pair(dilation), groups)
        return signal.convolved(conv).affine(1.0, _column(bias))

    return _then(input, change, as_image=True)


def _linear(result: Tensor, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Mark:
    return _then(input, lambda x: x.multiplied(as_array(weight)).affine(1.0, _column(bias)))


def _batch_norm(
    result: Tensor,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Mark:
    if training:
        raise Unconvertible("its BatchNorm depends on the batch. Use track_running_stats=True")
    scale = _column(weight, 1.0) / np.sqrt(_column(running_var) + eps)
    shift = _column(bias) - scale * _column(running_mean)
    return _then(input, lambda signal: signal.affine(scale, shift), input.ndim == 4)


def _pooling(
    result: Tensor, input: Tensor, size: Any, stride: Any, padding: Any, ceil_mode: bool
) -> Conv:
    if ceil_mode:
        raise Unconvertible("its pooling has ceil_mode set. Turn that off")
    return window(input.shape[-3], pair(size), pair(stride or size), pair(padding))


def _avg_pool2d(
    result: Tensor,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Mark:
    pool = _pooling(result, input, kernel_size, stride, padding, ceil_mode)
    if any(pool.padding) and not count_include_pad:
        raise Unconvertible("its pooling weighs the border apart. Set count_include_pad")
    divisor = divisor_override or pool.weight[0].size
    return _then(input, lambda signal: signal.convolved(pool).affine(1 / divisor), as_image=True)


def _adaptive_avg_pool2d(result: Tensor, input: Tensor, output_size: Any) -> Mark:
    size, rest = np.divmod(input.shape[-2:], result.shape[-2:])
    if rest.any():
        raise Unconvertible("its adaptive pooling has uneven windows. Choose a size that divides")
    return _avg_pool2d(result, input, size.tolist())


def _max_pool2d(
    result: Tensor,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Mark:
    pool = _pooling(result, input, kernel_size, stride, padding, ceil_mode)
    pool, mark = replace(pool, dilation=pair(dilation)), mark_of(input)
    image = _then(input, lambda signal: signal, as_image=True)
    if mark is None or not mark.spikes_of:
        return replace(image, max_pool=pool)

    def recipe(scope: Scope) -> Signal:
        signal = follow(image, scope)
        spikes = signal.plain_spikes()
        if spikes is None or spikes.source not in scope.binary:
            raise Unconvertible("the chip takes the maximum of binary spikes only. Use AvgPool2d")
        drive = signal.delayed(-spikes.delay).convolved(pool)
        name = f"{spikes.source}.max{len(scope.layers)}"
        scope.layers[name] = any_spike_layer(name, drive)
        scope.binary.add(name)
        return Signal.of_spikes(name, drive.shape).delayed(spikes.delay)

    return Mark(recipe, frozenset({DERIVED}))


def _same(result: Tensor, input: Tensor, *_: Any, **__: Any) -> Mark:
    if mark_of(input) is None or not result.is_floating_point():
        raise Unconvertible("it is rounded to integers or booleans on its way. Keep it as floats")
    return mark_of(input)  # type: ignore[return-value]


def _dropout(
    result: Tensor, input: Tensor, p: float = 0.5, training: bool = True, **_: Any
) -> Mark:
    if training and p:
        raise Unconvertible("its dropout is on in evaluation too. Pass training=self.training")
    return _same(result, input)


def _reshape(result: Tensor, input: Tensor, *_: Any, **__: Any) -> Mark:
    mark = _same(result, input)
    n_leading = 1 + mark.over_time
    if result.shape[:n_leading] != input.shape[:n_leading]:
        raise Unconvertible(
            "a reshape mixes the batch or the steps with the neurons. Keep them apart"
        )
    return _then(input, lambda signal: signal)


def _getitem(result: Tensor, input: Tensor, key: Any) -> Mark:
    """One step of a whole sequence."""
    mark, (step, *rest) = mark_of(input), key if isinstance(key, tuple) else (key,)
    whole = all(part is Ellipsis or part == slice(None) for part in rest)
    if not (mark and mark.over_time and whole and isinstance(step, int | np.integer)):
        raise Unconvertible(
            "it indexes something other than the steps, which must be the first axis"
        )
    step = int(step) % len(input)
    return Mark(lambda scope: follow(mark, scope).delayed(scope.step - step), mark.spikes_of)


def _cat(result: Tensor, tensors: Any, dim: int = 0, **_: Any) -> Mark:
    if dim % result.ndim != 1:
        raise Unconvertible("it concatenates along an axis other than the channels")
    marks = [_then(x, lambda signal: signal, as_image=True) for x in tensors]
    return Mark(lambda scope: concatenate([follow(mark, scope) for mark in marks]))


def _constant(value: Any, result: Tensor) -> np.ndarray:
    """An operand that does not stem from spikes, in the shape of a step."""
    per_sample = isinstance(value, Tensor) and value.shape == result.shape
    if mark_of(value):
        raise Unconvertible("it multiplies or divides by spikes, but synapses only add")
    if per_sample and not (isinstance(value, torch.nn.Parameter) or value.any()):
        follow(None, Scope(0, set(), {}))
    return np.broadcast_to(as_array(value), result.shape)[0].reshape(as_shape(result.shape[1:]))


def _add(sign: int, result: Tensor, input: Any, other: Any, alpha: float = 1) -> Mark:
    factor, first, second = sign * alpha, mark_of(input), mark_of(other)
    if first and second:
        return Mark(lambda scope: follow(first, scope) + follow(second, scope).affine(factor))
    if first:
        shift = factor * _constant(other, result)
        return _then(input, lambda signal: signal.affine(1.0, shift))
    shift = _constant(input, result)
    return _then(other, lambda signal: signal.affine(factor, shift))


def _multiply(power: int, result: Tensor, input: Any, other: Any = -1, **options: Any) -> Mark:
    if any(options.values()):
        raise Unconvertible("it rounds a quotient. Use plain division")
    if power == 1 and not mark_of(input):
        input, other = other, input
    factor = _constant(other, result) ** power
    return _then(input, lambda signal: signal.affine(factor))


_RULES: dict[str, Callable[..., Mark]] = {
    "conv2d": _conv2d,
    "linear": _linear,
    "batch_norm": _batch_norm,
    "avg_pool2d": _avg_pool2d,
    "adaptive_avg_pool2d": _adaptive_avg_pool2d,
    "max_pool2d": _max_pool2d,
    "getitem": _getitem,
    "div": partial(_multiply, -1),
    "sub": partial(_add, -1),
    "rsub": lambda result, input, other: _add(-1, result, other, input),
    **dict.fromkeys(("add", "radd", "iadd"), partial(_add, 1)),
    **dict.fromkeys(("mul", "rmul", "imul", "neg"), partial(_multiply, 1)),
    **dict.fromkeys(("cat", "concat"), _cat),
    **dict.fromkeys(("dropout", "dropout1d", "dropout2d"), _dropout),
    **dict.fromkeys(("flatten", "unflatten", "view", "reshape"), _reshape),
    **dict.fromkeys(_UNCHANGING := ("clone", "contiguous", "detach", "float", "to", "cpu"), _same),
}
_READ_OUTS = {*_UNCHANGING, "stack", "cat", "sum", "mean", "add", "flatten", "view", "reshape"}
"""What a module may do to the spikes that it returns. The host can do the same to the chip's."""
