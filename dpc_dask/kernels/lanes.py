"""Sixteen numbers side by side: SIMD for kernels, which LLVM lowers to any processor's registers.

Lanes support + - * / and comparisons, also with a scalar. A comparison gives a mask, which
supports & | and ~. Each lane gets exactly the IEEE result that scalar code would.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16

Lanes: TypeAlias = Any  # these exist only inside kernels
Mask: TypeAlias = Any

_I32, _I64, _BITS = ir.IntType(32), ir.IntType(64), ir.IntType(WIDTH)


class _Vector(types.Type):
    def __init__(self, dtype: Any, element: ir.Type, suffix: str) -> None:
        super().__init__(f"Lanes({dtype})")
        self.dtype, self.llvm, self.suffix = dtype, ir.VectorType(element, WIDTH), suffix


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


_DOUBLE = _Vector(types.float64, ir.DoubleType(), f"v{WIDTH}f64")
_SINGLE = _Vector(types.float32, ir.FloatType(), f"v{WIDTH}f32")
_MASK = _Vector(types.boolean, ir.IntType(1), f"v{WIDTH}i1")
_INDICES = ir.Constant(ir.VectorType(_I64, WIDTH), list(range(WIDTH)))


def _spread(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, WIDTH), ir.Undefined)
    first = builder.insert_element(empty, scalar, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, WIDTH), [0] * WIDTH))


def _call(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _kind(*operands: Any) -> _Vector:
    return next((kind for kind in operands if isinstance(kind, _Vector) and kind != _MASK), _DOUBLE)


def _on_lanes(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation for an operation whose scalar operands stand for all lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = _kind(*signature.args).dtype
        operands = [
            value
            if isinstance(kind, _Vector)
            else _spread(builder, context.cast(builder, value, kind, dtype))
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, *operands)

    return generate


def _define(operators: list[Any], emit: Callable[..., Any], result: _Vector | None = None) -> None:
    def typer(left: Any, right: Any) -> _Vector | None:
        if isinstance(left, _Vector) or isinstance(right, _Vector):
            return result or _kind(left, right)
        return None

    for function in operators:
        type_callable(function)(lambda _: typer)
        for pair in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
            lower_builtin(function, *pair)(_on_lanes(emit))


_define([operator.add, operator.iadd], ir.IRBuilder.fadd)
_define([operator.sub], ir.IRBuilder.fsub)
_define([operator.mul], ir.IRBuilder.fmul)
_define([operator.truediv], ir.IRBuilder.fdiv)
_define([operator.and_], ir.IRBuilder.and_, _MASK)
_define([operator.or_], ir.IRBuilder.or_, _MASK)
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define([getattr(operator, _name)], lambda b, x, y, sign=_sign: b.fcmp_ordered(sign, x, y), _MASK)
type_callable(operator.invert)(lambda _: lambda mask: _MASK if mask == _MASK else None)
lower_builtin(operator.invert, _Vector)(_on_lanes(ir.IRBuilder.not_))


def _primitive(function: Callable[..., Any]) -> Any:
    return intrinsic(function)


@_primitive
def full(_: Any, value: Any) -> Any:
    return _DOUBLE(value), _on_lanes(lambda _, lanes: lanes)


@_primitive
def single(_: Any, lanes: Any) -> Any:
    """Round to float32."""
    return _SINGLE(lanes), _on_lanes(lambda builder, x: builder.fptrunc(x, _SINGLE.llvm))


@_primitive
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return _DOUBLE(mask, chosen, other), _on_lanes(ir.IRBuilder.select)


@_primitive
def minimum(_: Any, left: Any, right: Any) -> Any:
    return _DOUBLE(left, right), _on_lanes(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@_primitive
def maximum(_: Any, left: Any, right: Any) -> Any:
    return _DOUBLE(left, right), _on_lanes(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


def _llvm_function(name: str, *operands: Any) -> Any:
    kind = _kind(*operands)
    return kind(*operands), _on_lanes(lambda b, *x: _call(b, f"llvm.{name}.{kind.suffix}", kind.llvm, *x))


@_primitive
def absolute(_: Any, lanes: Any) -> Any:
    return _llvm_function("fabs", lanes)


@_primitive
def sqrt(_: Any, lanes: Any) -> Any:
    return _llvm_function("sqrt", lanes)


@_primitive
def floor(_: Any, lanes: Any) -> Any:
    return _llvm_function("floor", lanes)


@_primitive
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Fused where the processor can, so its last bit varies between machines: for filters only."""
    return _llvm_function("fmuladd", left, right, addend)


@_primitive
def power_of_two(_: Any, exponent: Any) -> Any:
    """2 ** exponent, for whole exponents from -1022 to 1023."""

    def emit(builder: Any, lanes: Any) -> Any:
        biased = builder.fadd(lanes, _spread(builder, ir.DoubleType()(2.0**52 + 1023)))
        shifted = builder.shl(builder.bitcast(biased, _INDICES.type), _spread(builder, _I64(52)))
        return builder.bitcast(shifted, _DOUBLE.llvm)

    return _DOUBLE(exponent), _on_lanes(emit)


def _across(comparison: str) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Any) -> Any:
        size = WIDTH
        while size > 1:
            size //= 2
            halves = [ir.Constant(ir.VectorType(_I32, size), list(range(at, at + size))) for at in (0, size)]
            low, high = (builder.shuffle_vector(lanes, lanes, half) for half in halves)
            lanes = builder.select(builder.fcmp_ordered(comparison, low, high), low, high)
        return builder.extract_element(lanes, _I32(0))

    return _on_lanes(emit)


@_primitive
def least(_: Any, lanes: Any) -> Any:
    return types.float64(lanes), _across("<")


@_primitive
def greatest(_: Any, lanes: Any) -> Any:
    return types.float64(lanes), _across(">")


@_primitive
def bits(_: Any, mask: Any) -> Any:
    """The mask as an integer, lane 0 lowest."""
    return types.int64(mask), _on_lanes(lambda b, x: b.zext(b.bitcast(x, _BITS), _I64))


@_primitive
def any_of(_: Any, mask: Any) -> Any:
    return types.boolean(mask), _on_lanes(lambda b, x: b.icmp_unsigned("!=", b.bitcast(x, _BITS), _BITS(0)))


@_primitive
def from_bits(_: Any, number: Any) -> Any:
    return _MASK(types.int64), lambda _, b, __, values: b.bitcast(b.trunc(values[0], _BITS), _MASK.llvm)


@_primitive
def lowest_bit(_: Any, number: Any) -> Any:
    return types.int64(types.int64), lambda _, b, __, values: b.cttz(values[0], ir.IntType(1)(1))


@_primitive
def lane(_: Any, lanes: Any, index: Any) -> Any:
    return lanes.dtype(lanes, types.int64), lambda _, b, __, values: b.extract_element(*values)


@_primitive
def with_lane(_: Any, lanes: Any, index: Any, value: Any) -> Any:
    signature = lanes(lanes, types.int64, lanes.dtype)
    return signature, lambda _, b, __, values: b.insert_element(values[0], values[2], values[1])


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """The address of a flat position in a C-ordered array, and which lanes from there lie inside it."""
    if signature.args[0].layout != "C":
        raise TypeError("lanes need C-ordered arrays")
    array = context.make_array(signature.args[0])(context, builder, values[0])
    inside = builder.icmp_signed("<", _INDICES, _spread(builder, builder.sub(array.nitems, values[1])))
    return builder.gep(array.data, [values[1]]), inside


@_primitive
def item(_: Any, array: Any, at: Any) -> Any:
    """The number at a flat position, without Numba's handling of negative indices."""
    return array.dtype(array, types.int64), lambda c, b, s, v: b.load(_locate(c, b, s, v)[0])


@_primitive
def load(_: Any, array: Any, at: Any) -> Any:
    """The lanes from a flat position of a float array that holds them all."""
    kind = _SINGLE if array.dtype == types.float32 else _DOUBLE

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _locate(context, builder, signature, values)[0]
        return builder.load(builder.bitcast(address, kind.llvm.as_pointer()), align=4)

    return kind(array, types.int64), generate


@_primitive
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _locate(context, builder, signature, values)[0]
        builder.store(values[2], builder.bitcast(address, lanes.llvm.as_pointer()), align=4)
        return context.get_dummy_value()

    return (types.none(array, types.int64, lanes), generate) if array.dtype == lanes.dtype else None


@_primitive
def load_or(_: Any, array: Any, at: Any, fill: Any) -> Any:
    """The lanes from a flat position, as float64; those past the array's end get `fill`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, inside = _locate(context, builder, signature, values)
        result = cgutils.alloca_once_value(builder, _spread(builder, values[2]))
        whole = builder.extract_element(inside, _I32(WIDTH - 1))
        with builder.if_else(whole, likely=True) as (at_once, one_by_one):
            with at_once:
                stored = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
                lanes = builder.load(builder.bitcast(address, stored.as_pointer()), align=4)
                if array.dtype != types.float64:
                    lanes = builder.sitofp(lanes, _DOUBLE.llvm)
                builder.store(lanes, result)
            with one_by_one, cgutils.for_range(builder, _count(builder, inside)) as loop:
                value = builder.load(builder.gep(address, [loop.index]))
                value = context.cast(builder, value, array.dtype, types.float64)
                builder.store(builder.insert_element(builder.load(result), value, loop.index), result)
        return builder.load(result)

    return _DOUBLE(array, types.int64, types.float64), generate


@_primitive
def store_part(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Store those lanes that fall inside a float64 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, inside = _locate(context, builder, signature, values)
        spilled = cgutils.alloca_once_value(builder, values[2])
        cgutils.memcpy(builder, address, builder.bitcast(spilled, address.type), _count(builder, inside))
        return context.get_dummy_value()

    return (types.none(array, types.int64, _DOUBLE), generate) if array.dtype == types.float64 else None


def _count(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.ctpop(builder.bitcast(mask, _BITS)), _I64)
