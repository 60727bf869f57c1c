"""512 bits of integers as one value inside numba kernels.

numba does not vectorise loops as short as a layer's channels or a triangle's spans. These
operations are plain LLVM vector instructions, which LLVM lowers to whatever the processor has.
Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

intrinsic: Callable[[Any], Any] = extending.intrinsic
"""Its functions are called without their first argument, which a type checker cannot see."""

LANES, WIDE_LANES = 16, 8
"""How many 32-bit integers a vector holds, and how many 64-bit ones."""


class _Lanes(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        super().__init__(name=f"Lanes{count}")
        self.element, self.count = element, count


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _vector(kind.element, kind.count))


def _vector(element: Any, count: int) -> ir.VectorType:
    return ir.VectorType(ir.IntType(element.bitwidth), count)


def _lanes_of(array: Any) -> _Lanes:
    wide = array.dtype.bitwidth > 32
    return _Lanes(types.int64, WIDE_LANES) if wide else _Lanes(types.int32, LANES)


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, lanes: _Lanes) -> Any:
    """Repeat a scalar in every lane."""
    if kind == lanes:
        return value
    scalar = context.cast(builder, value, kind, lanes.element)
    first = builder.insert_element(context.get_value_type(lanes)(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _vector(types.int32, lanes.count)(None))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> tuple[Any, Any]:
    data = context.make_array(kind)(context, builder, array).data
    vector = _vector(kind.dtype, _lanes_of(kind).count)
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer()), vector


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """One vector from a contiguous array of signed integers, from the flat index ``at`` on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, _ = _pointer(context, builder, array, *args)
        vector = context.get_value_type(signature.return_type)
        return builder.sext(builder.load(pointer, align=1), vector)

    return _lanes_of(array)(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, at: Any, value: Any) -> Any:
    """The inverse of ``load``. A scalar ``value`` fills every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, vector = _pointer(context, builder, array, *args[:2])
        lanes = _broadcast(context, builder, args[2], value, _lanes_of(array))
        builder.store(builder.trunc(lanes, vector), pointer, align=1)

    return types.none(array, types.intp, value), build


def _operation(emit: Callable[[Any, Any, Any], Any], result: Any = None) -> Any:
    """An intrinsic of two operands, of which one may be a scalar. By default it gives lanes."""

    @intrinsic
    def operation(typing: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, _Lanes) else right

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            a = _broadcast(context, builder, args[0], left, lanes)
            return emit(builder, a, _broadcast(context, builder, args[1], right, lanes))

        return (result or lanes)(left, right), build

    return operation


def _choice(symbol: str) -> Any:
    return _operation(lambda builder, a, b: builder.select(builder.icmp_signed(symbol, a, b), a, b))


def _greater(builder: Any, a: Any, b: Any) -> Any:
    """-1 in the lanes where it holds, and 0 in the others."""
    return builder.sext(builder.icmp_signed(">", a, b), a.type)


def _bits(builder: Any, a: Any, b: Any) -> Any:
    packed = builder.bitcast(builder.icmp_signed("!=", a, b), ir.IntType(a.type.count))
    return builder.zext(packed, ir.IntType(64))


minimum, maximum = _choice("<"), _choice(">")
differing = _operation(_bits, types.int64)
"""An integer with bit i set where lane i of the two operands differs."""


def _overload(symbol: Any, operation: Any) -> None:
    @overload(symbol)
    def select(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply if isinstance(left, _Lanes) or isinstance(right, _Lanes) else None


for _symbol, _emit in {
    operator.add: ir.IRBuilder.add,
    operator.sub: ir.IRBuilder.sub,
    operator.mul: ir.IRBuilder.mul,
    operator.and_: ir.IRBuilder.and_,
    operator.or_: ir.IRBuilder.or_,
    operator.xor: ir.IRBuilder.xor,
    operator.lshift: ir.IRBuilder.shl,
    operator.rshift: ir.IRBuilder.ashr,
    operator.gt: _greater,
}.items():
    _overload(_symbol, _operation(_emit))
