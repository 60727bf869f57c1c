"""The rasteriser's two inner loops, eight samples at a time.

Spans are a few samples long, too short for numba's vectoriser, and their ends are hard for a
processor to predict. LLVM turns these vector operations into whatever the processor has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
_Definition = tuple[Any, Callable[..., None]]
_VECTOR = ir.VectorType(ir.IntType(64), LANES)
_STEPS = ir.Constant(_VECTOR, list(range(LANES)))
_ZEROS = ir.Constant(_VECTOR, [0] * LANES)


_inlined: Callable[[Any], Callable[..., None]] = intrinsic
"""Callers leave out the first parameter, which is numba's typing context."""


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_ZEROS, value, ir.Constant(ir.IntType(32), 0))
    same = ir.Constant(ir.VectorType(ir.IntType(32), LANES), [0] * LANES)
    return builder.shuffle_vector(first, _ZEROS, same)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


@_inlined
def raise_to_ramp(_: Any, samples: Any, at: Any, count: Any, key: Any, step: Any) -> _Definition:
    """``flat[at + k] = max(flat[at + k], key + k · step)``, for k below both count and 8."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature.args[0], *arguments[:2])
        count, key, step = (_spread(builder, value) for value in arguments[2:])
        ramp = builder.add(key, builder.mul(step, _STEPS))
        ramp = builder.select(builder.icmp_signed("<", _STEPS, count), ramp, _ZEROS)
        builder.store(_larger(builder, builder.load(address, align=8), ramp), address, align=8)

    return types.void(samples, *[types.int64] * 4), emit


@_inlined
def drain(_: Any, samples: Any, at: Any, n_rows: Any, mask: Any, tally: Any) -> _Definition:
    """Zero eight columns of ``n_rows`` rows, and sum each column up in ``tally``.

    Its rows get the largest sample, the sum of ``sample & mask``, and the count that are not zero.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        samples, at, n_rows, mask, tally = arguments
        kind = signature.args[0]
        stride = builder.extract_value(context.make_array(kind)(context, builder, samples).shape, 1)
        sums = [cgutils.alloca_once_value(builder, _ZEROS) for _ in range(3)]
        with cgutils.for_range(builder, n_rows) as loop:
            index = builder.add(at, builder.mul(loop.index, stride))
            address = _address(context, builder, kind, samples, index)
            keys = builder.load(address, align=8)
            builder.store(_ZEROS, address, align=8)
            best, total, hits = map(builder.load, sums)
            hit = builder.zext(builder.icmp_signed("!=", keys, _ZEROS), _VECTOR)
            builder.store(_larger(builder, best, keys), sums[0])
            builder.store(builder.add(total, builder.and_(keys, _spread(builder, mask))), sums[1])
            builder.store(builder.add(hits, hit), sums[2])
        for row, result in enumerate(sums):
            place = _address(context, builder, signature.args[4], tally, at.type(row * LANES))
            builder.store(builder.load(result), place, align=8)

    return types.void(samples, *[types.int64] * 3, tally), emit
