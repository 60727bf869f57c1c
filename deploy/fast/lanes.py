"""Sixteen 32-bit integers as one value inside numba kernels.

numba does not vectorise loops as short as a layer's channels. These operations are plain LLVM
vector instructions, which LLVM lowers to whatever the processor has. Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

intrinsic: Callable[[Any], Any] = extending.intrinsic
"""Its functions are called without their first argument, which a type checker cannot see."""

LANES = 16
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(_INT, LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes()


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Repeat a scalar in every lane."""
    if kind == _LANES:
        return value
    scalar = context.cast(builder, value, kind, types.int32)
    first = builder.insert_element(_VECTOR(None), scalar, _INT(0))
    return builder.shuffle_vector(first, first, _VECTOR(None))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> tuple[Any, Any]:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(ir.IntType(kind.dtype.bitwidth), LANES)
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer()), vector


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """``array[at : at + 16]``, of any signed type up to 32 bits."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, _ = _pointer(context, builder, array, *args)
        return builder.sext(builder.load(pointer, align=1), _VECTOR)

    return _LANES(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, at: Any, value: Any) -> Any:
    """``array[at : at + 16] = value``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, vector = _pointer(context, builder, array, *args[:2])
        lanes = _widen(context, builder, args[2], value)
        builder.store(builder.trunc(lanes, vector), pointer, align=1)

    return types.none(array, types.intp, value), build


def _operation(result: Any, emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic of two operands, each of them lanes or a scalar."""

    @intrinsic
    def operation(typing: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            a, b = _widen(context, builder, args[0], left), _widen(context, builder, args[1], right)
            return emit(builder, a, b)

        return result(left, right), build

    return operation


def _comparison(symbol: str) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.sext(builder.icmp_signed(symbol, a, b), _VECTOR)

    return _operation(_LANES, emit)


def _choice(symbol: str) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.icmp_signed(symbol, a, b), a, b)

    return _operation(_LANES, emit)


def _bits(builder: Any, a: Any, b: Any) -> Any:
    packed = builder.bitcast(builder.icmp_signed("!=", a, b), ir.IntType(LANES))
    return builder.zext(packed, ir.IntType(64))


minimum, maximum = _choice("<"), _choice(">")
differing = _operation(types.int64, _bits)
"""An integer with bit i set where lane i of the two operands differs."""


def _overload(symbol: Any, operation: Any) -> None:
    @overload(symbol)
    def select(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply if _LANES in (left, right) else None


for _symbol, _emit in {
    operator.add: ir.IRBuilder.add,
    operator.sub: ir.IRBuilder.sub,
    operator.mul: ir.IRBuilder.mul,
    operator.and_: ir.IRBuilder.and_,
    operator.or_: ir.IRBuilder.or_,
    operator.xor: ir.IRBuilder.xor,
    operator.lshift: ir.IRBuilder.shl,
    operator.rshift: ir.IRBuilder.ashr,
}.items():
    _overload(_symbol, _operation(_LANES, _emit))
_overload(operator.gt, _comparison(">"))  # -1 in the lanes where it holds, and 0 in the others
