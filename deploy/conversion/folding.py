"""Whatever lies between two layers of neurons, folded into one projection from each source."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from oddspike.deploy.rules import conv_shape
from oddspike.deploy.synapses import full_kernel, site_major, synapse_matrix
from oddspike.errors import OddspikeError
from oddspike.network import INPUT, Conv, Dense, Projection, Shape

MAX_DENSE_WEIGHTS = 2**26


class Unconvertible(Exception):
    """Why the chip cannot do something, and the remedy. The catcher adds the layer's name."""

    def at(self, layer: str) -> OddspikeError:
        return OddspikeError(f"cannot convert {layer!r}: {self}.")


@contextmanager
def naming(layer: str) -> Iterator[None]:
    """Turn ``Unconvertible`` into an error that names this layer."""
    try:
        yield
    except Unconvertible as problem:
        raise problem.at(layer) from None


@dataclass(frozen=True, eq=False)
class Signal:
    """Weighted spikes plus a constant. A path's weights are floats."""

    shape: Shape
    paths: tuple[tuple[Shape, Projection], ...]
    """The shape of each source, and the projection from it."""
    constant: np.ndarray
    """It broadcasts to ``shape``."""

    @classmethod
    def of_spikes(cls, source: str, shape: Shape) -> "Signal":
        path = shape, window(shape[0], (1, 1), source=source)
        return cls(shape, (path,), np.zeros((1, 1, 1)))

    def plain_spikes(self) -> Projection | None:
        """The only path, if it passes its spikes on as they are."""
        if len(self.paths) != 1 or self.constant.any():
            return None
        source, path = self.paths[0]
        return path if source == self.shape and _is_identity(path) else None

    def evaluate(self, spikes: Mapping[str, np.ndarray]) -> np.ndarray:
        """Its values, from the sources' spikes. All have the axes steps, batch and shape."""
        n_steps, batch = spikes[INPUT].shape[:2]
        total = np.zeros((n_steps, batch, *self.shape)) + self.constant
        for source, path in (item for item in self.paths if item[1].delay < n_steps):
            sent = spikes[path.source][: n_steps - path.delay].reshape(-1, *source)
            if isinstance(path, Conv):
                sums = _convolve(sent, path)
            else:
                sums = sent.reshape(len(sent), -1) @ path.weight.T
            total[path.delay :] += sums.reshape(-1, batch, *self.shape)
        return total

    def delayed(self, steps: int) -> "Signal":
        paths = tuple((source, replace(p, delay=p.delay + steps)) for source, p in self.paths)
        return replace(self, paths=paths)

    def __add__(self, other: "Signal") -> "Signal":
        if self.shape != other.shape and math.prod(self.shape) == math.prod(other.shape):
            return self.flattened() + other.flattened()
        if self.shape != other.shape:
            raise Unconvertible(f"it adds shapes {self.shape} and {other.shape}. Make them equal")
        return Signal(self.shape, self.paths + other.paths, self.constant + other.constant)

    def affine(self, scale: np.ndarray | float, shift: np.ndarray | float = 0.0) -> "Signal":
        """Times one number and plus another, each given once or for each channel or neuron."""
        scale, shift = self._spread(scale), self._spread(shift)
        paths: list[tuple[Shape, Projection]] = []
        for source, path in self.paths:
            if isinstance(path, Conv) and np.all(scale == scale[:, :1, :1]):
                paths.append((source, replace(path, weight=path.weight * scale[:, :1, :1, None])))
            else:
                dense = _as_dense(path, source, self.shape)
                paths.append((source, replace(dense, weight=dense.weight * scale.reshape(-1, 1))))
        return Signal(self.shape, tuple(paths), self.constant * scale + shift)

    def convolved(self, conv: Conv) -> "Signal":
        shape = conv_shape(conv, self.shape)
        paths = tuple((s, _chain(s, p, self.shape, conv, shape)) for s, p in self.paths)
        if not self.constant.any():
            return Signal(shape, paths, np.zeros((1, 1, 1)))
        return Signal(shape, paths, _convolve(self._spread(self.constant), conv))

    def multiplied(self, matrix: np.ndarray) -> "Signal":
        """Flattened, and through a matrix of outputs by inputs."""
        if matrix.shape[1:] != (math.prod(self.shape),):
            raise Unconvertible(
                f"weights {matrix.shape} do not take a whole step {self.shape}. Flatten before them"
            )
        shape, dense = (len(matrix), 1, 1), Dense("", matrix)
        paths = tuple((s, _chain(s, p, self.shape, dense, shape)) for s, p in self.paths)
        return Signal(shape, paths, (matrix @ self._spread(self.constant).ravel()).reshape(shape))

    def flattened(self) -> "Signal":
        return self.reshaped((math.prod(self.shape), 1, 1))

    def reshaped(self, shape: Shape) -> "Signal":
        if shape == self.shape:
            return self
        paths = tuple((s, _as_dense(p, s, self.shape)) for s, p in self.paths)
        return Signal(shape, paths, self._spread(self.constant).reshape(shape))

    def _spread(self, values: np.ndarray | float) -> np.ndarray:
        values = np.asarray(values, np.float64)
        if values.size == math.prod(self.shape):
            return values.reshape(self.shape)
        return np.broadcast_to(values, self.shape)


def pair(value: Any) -> tuple[int, int]:
    """Rows and columns, from one number for both or from one for each."""
    rows, cols = np.broadcast_to(value, 2).tolist()
    return int(rows), int(cols)


def numeric_padding(padding: Any, kernel: Sequence[int], dilation: Any) -> tuple[int, int]:
    """From numbers, "valid" or "same"."""
    if not isinstance(padding, str):
        return pair(padding)
    spans = (np.array(kernel) - 1) * pair(dilation) * (padding == "same")
    if np.any(spans % 2):
        raise Unconvertible("'same' pads an even kernel unevenly. Give the padding as a number")
    return pair(spans // 2)


def window(
    channels: int,
    size: Sequence[int],
    stride: tuple[int, int] = (1, 1),
    padding: tuple[int, int] = (0, 0),
    weight: float = 1.0,
    source: str = "",
) -> Conv:
    """The sum over a window, for each channel by itself."""
    kernel = np.full((channels, 1, *size), weight)
    return Conv(source, kernel, stride, padding, groups=channels)


def concatenate(parts: Sequence[Signal]) -> Signal:
    """Join along the channels."""
    ends = np.cumsum([part.shape[0] for part in parts])
    placed = [
        part.convolved(Conv("", np.eye(ends[-1], n := part.shape[0], n - end)[:, :, None, None]))
        for part, end in zip(parts, ends, strict=True)
    ]
    return sum(placed[1:], placed[0])


def _convolve(images: np.ndarray, conv: Conv) -> np.ndarray:
    geometry = conv.stride, conv.padding, conv.dilation, conv.groups
    given, weight = torch.tensor(images, dtype=torch.float64), torch.tensor(conv.weight)
    return torch.conv2d(given, weight, None, *geometry).numpy()


def _is_identity(path: Projection) -> bool:
    return (
        isinstance(path, Conv)
        and path.weight.shape == (path.groups, 1, 1, 1)
        and (path.stride, path.padding) == ((1, 1), (0, 0))
        and bool(np.all(path.weight == 1))
    )


def _chain(
    source: Shape, first: Projection, middle: Shape, second: Projection, target: Shape
) -> Projection:
    """One projection that does what two do in a row."""
    if _is_identity(first):
        return replace(second, source=first.source, delay=first.delay)
    if isinstance(first, Conv) and isinstance(second, Conv):
        merged = _merge_kernels(first, second)
        if conv_shape(merged, source) == target and _padding_is_empty(
            source, first, middle, second
        ):
            return merged
    _require_small(source, target)
    product = synapse_matrix(second, middle, target) @ synapse_matrix(first, source, middle)
    return Dense(first.source, _in_torch_order(product.toarray(), source, target), first.delay)


def _padding_is_empty(source: Shape, first: Conv, middle: Shape, second: Conv) -> bool:
    """Whether the first kernel, slid on into the second's padding, would meet no input."""
    for axis in (0, 1):
        stride, padding = first.stride[axis], first.padding[axis]
        span = (first.weight.shape[2 + axis] - 1) * first.dilation[axis]
        overlaps = (
            span >= stride + padding or middle[1 + axis] * stride - padding < source[1 + axis]
        )
        if second.padding[axis] and overlaps:
            return False
    return True


def _merge_kernels(first: Conv, second: Conv) -> Conv:
    inner, outer = full_kernel(first), full_kernel(second)
    dilation, stride = np.array(first.dilation), np.array(first.stride)
    hop = stride * second.dilation
    reach = (np.array(inner.shape[2:]) - 1) * dilation + 1
    size = reach + (np.array(outer.shape[2:]) - 1) * hop
    weight = np.zeros((len(outer), inner.shape[1], *size))
    for tap in np.ndindex(outer.shape[2:]):
        rows, cols = map(slice, tap * hop, tap * hop + reach, dilation)
        weight[:, :, rows, cols] += np.tensordot(outer[:, :, tap[0], tap[1]], inner, 1)
    padding = first.padding + stride * second.padding
    strides, paddings = tuple((stride * second.stride).tolist()), tuple(padding.tolist())
    return Conv(first.source, weight, strides, paddings, delay=first.delay)


def _as_dense(path: Projection, source: Shape, target: Shape) -> Dense:
    if isinstance(path, Dense):
        return path
    _require_small(source, target)
    matrix = synapse_matrix(path, source, target).toarray()
    return Dense(path.source, _in_torch_order(matrix, source, target), path.delay)


def _in_torch_order(matrix: np.ndarray, source: Shape, target: Shape) -> np.ndarray:
    return matrix[np.argsort(site_major(target))][:, np.argsort(site_major(source))]


def _require_small(source: Shape, target: Shape) -> None:
    if math.prod(source) * math.prod(target) > MAX_DENSE_WEIGHTS:
        raise Unconvertible(
            f"the operations from shape {source} to {target} do not fold into one convolution, and "
            "are too large for a dense matrix. Put a layer of neurons between them"
        )
