"""Sixteen numbers side by side: SIMD for kernels, which LLVM lowers to any processor's registers.

Lanes support + - * / and comparisons, also with a scalar. A comparison gives a mask, which
supports & | and ~. Each lane gets exactly the IEEE result that scalar code would.
"""

import functools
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
    def __init__(self, dtype: Any, llvm: ir.Type, suffix: str = "") -> None:
        super().__init__(f"Lanes({dtype})")
        self.dtype, self.llvm, self.suffix = dtype, llvm, suffix


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


_DOUBLE = _Vector(types.float64, ir.VectorType(ir.DoubleType(), WIDTH), f"v{WIDTH}f64")
_SINGLE = _Vector(types.float32, ir.VectorType(ir.FloatType(), WIDTH), f"v{WIDTH}f32")
_WORD = _Vector(types.int32, ir.VectorType(_I32, WIDTH))
_STORED = {kind.dtype: kind for kind in (_DOUBLE, _SINGLE, _WORD)}
# A mask is kept in parts of one register each. LLVM would squeeze a whole one into bytes at every step.
_PART = 4
_PART_BITS = ir.VectorType(ir.IntType(1), _PART)
_MASK = _Vector(types.boolean, ir.ArrayType(_PART_BITS, WIDTH // _PART))


def _spread(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, WIDTH), ir.Undefined)
    first = builder.insert_element(empty, scalar, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, WIDTH), [0] * WIDTH))


def _pick(builder: Any, left: Any, right: Any, first: int, count: int) -> Any:
    """`count` lanes from `first`, of two vectors laid end to end."""
    indices = ir.Constant(ir.VectorType(_I32, count), list(range(first, first + count)))
    return builder.shuffle_vector(left, right, indices)


def _parts(builder: Any, value: Any) -> list[Any]:
    if value.type == _MASK.llvm:
        return cgutils.unpack_tuple(builder, value)
    return [_pick(builder, value, value, first, _PART) for first in range(0, WIDTH, _PART)]


def _by_parts(emit: Callable[..., Any]) -> Callable[..., Any]:
    def emit_whole(builder: Any, *operands: Any) -> Any:
        parts = [emit(builder, *part) for part in zip(*(_parts(builder, x) for x in operands), strict=True)]
        if parts[0].type == _PART_BITS:
            return cgutils.pack_array(builder, parts)
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [_pick(builder, low, high, 0, 2 * low.type.count) for low, high in pairs]
        return parts[0]

    return emit_whole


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
_define([operator.and_], _by_parts(ir.IRBuilder.and_), _MASK)
_define([operator.or_], _by_parts(ir.IRBuilder.or_), _MASK)
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _compare = _by_parts(lambda b, x, y, sign=_sign: b.fcmp_ordered(sign, x, y))
    _define([getattr(operator, _name)], _compare, _MASK)
type_callable(operator.invert)(lambda _: lambda mask: _MASK if mask == _MASK else None)
lower_builtin(operator.invert, _Vector)(_on_lanes(_by_parts(ir.IRBuilder.not_)))


def _primitive(function: Callable[..., Any]) -> Any:
    return intrinsic(function)


@_primitive
def full(_: Any, value: Any) -> Any:
    return _DOUBLE(value), _on_lanes(lambda _, lanes: lanes)


def _converted(lanes: _Vector, kind: _Vector) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        if _WORD in (lanes, kind):
            return (builder.fptosi if kind == _WORD else builder.sitofp)(value, kind.llvm)
        return (builder.fptrunc if kind == _SINGLE else builder.fpext)(
            value, kind.llvm
        )  # or it stays as it is

    return kind(lanes), _on_lanes(emit)


@_primitive
def single(_: Any, lanes: Any) -> Any:
    """Round to float32."""
    return _converted(lanes, _SINGLE)


@_primitive
def double(_: Any, lanes: Any) -> Any:
    return _converted(lanes, _DOUBLE)


@_primitive
def word(_: Any, lanes: Any) -> Any:
    """Whole numbers as int32."""
    return _converted(lanes, _WORD)


@_primitive
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return _DOUBLE(mask, chosen, other), _on_lanes(_by_parts(ir.IRBuilder.select))


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@_primitive
def minimum(_: Any, left: Any, right: Any) -> Any:
    return _DOUBLE(left, right), _on_lanes(_smaller)


@_primitive
def maximum(_: Any, left: Any, right: Any) -> Any:
    return _DOUBLE(left, right), _on_lanes(_larger)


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
    """Fused where the processor can, so its last bit varies between machines: for filters only.

    An int32 stands for two int16, whose two products are both added.
    """
    if left == _WORD:
        return _WORD(left, right, addend), _on_lanes(_add_pair_products)
    return _llvm_function("fmuladd", left, right, addend)


def _add_pair_products(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """In the shape that LLVM knows as one instruction."""
    halves, wide = ir.VectorType(ir.IntType(16), 2 * WIDTH), ir.VectorType(_I32, 2 * WIDTH)
    products = builder.mul(*(builder.sext(builder.bitcast(x, halves), wide) for x in (left, right)))
    even, odd = (
        builder.shuffle_vector(products, products, _WORD.llvm(list(range(first, 2 * WIDTH, 2))))
        for first in (0, 1)
    )
    return builder.add(builder.add(even, odd), addend)


@_primitive
def power_of_two(_: Any, exponent: Any) -> Any:
    """2 ** exponent, for whole exponents from -1022 to 1023."""

    def emit(builder: Any, lanes: Any) -> Any:
        biased = builder.fadd(lanes, _spread(builder, ir.DoubleType()(2.0**52 + 1023)))
        shifted = builder.shl(builder.bitcast(biased, ir.VectorType(_I64, WIDTH)), _spread(builder, _I64(52)))
        return builder.bitcast(shifted, _DOUBLE.llvm)

    return _DOUBLE(exponent), _on_lanes(emit)


def _across(join: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Any) -> Any:
        while (size := lanes.type.count // 2) > 0:
            lanes = join(builder, *(_pick(builder, lanes, lanes, first, size) for first in (0, size)))
        return builder.extract_element(lanes, _I32(0))

    return _on_lanes(emit)


@_primitive
def least(_: Any, lanes: Any) -> Any:
    return types.float64(lanes), _across(_smaller)


@_primitive
def greatest(_: Any, lanes: Any) -> Any:
    return types.float64(lanes), _across(_larger)


@_primitive
def total(_: Any, lanes: Any) -> Any:
    return types.float64(lanes), _across(ir.IRBuilder.fadd)


def _as_number(builder: Any, part: Any) -> Any:
    return builder.zext(builder.bitcast(part, ir.IntType(_PART)), _I64)


@_primitive
def bits(_: Any, mask: Any) -> Any:
    """The mask as an integer, lane 0 lowest."""

    def emit(builder: Any, value: Any) -> Any:
        parts = enumerate(_parts(builder, value))
        return functools.reduce(
            builder.or_, [builder.shl(_as_number(builder, x), _I64(_PART * at)) for at, x in parts]
        )

    return types.int64(mask), _on_lanes(emit)


@_primitive
def any_of(_: Any, mask: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        folded = functools.reduce(builder.or_, _parts(builder, value))
        return builder.icmp_unsigned("!=", _as_number(builder, folded), _I64(0))

    return types.boolean(mask), _on_lanes(emit)


@_primitive
def from_bits(_: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = builder.bitcast(builder.trunc(values[0], _BITS), ir.VectorType(ir.IntType(1), WIDTH))
        return cgutils.pack_array(builder, _parts(builder, whole))

    return _MASK(types.int64), generate


@_primitive
def lowest_bit(_: Any, number: Any) -> Any:
    return types.int64(types.int64), lambda _, b, __, values: b.cttz(values[0], ir.IntType(1)(1))


@_primitive
def leading_zeros(_: Any, number: Any) -> Any:
    return types.int64(types.int64), lambda _, b, __, values: b.ctlz(values[0], ir.IntType(1)(1))


@_primitive
def lane(_: Any, lanes: Any, index: Any) -> Any:
    return lanes.dtype(lanes, types.int64), lambda _, b, __, values: b.extract_element(*values)


@_primitive
def with_lane(_: Any, lanes: Any, index: Any, value: Any) -> Any:
    signature = lanes(lanes, types.int64, lanes.dtype)
    return signature, lambda _, b, __, values: b.insert_element(values[0], values[2], values[1])


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """The address of a flat position in a C-ordered array, and how many items there are from there."""
    if signature.args[0].layout != "C":
        raise TypeError("lanes need C-ordered arrays")
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]]), builder.sub(array.nitems, values[1])


@_primitive
def item(_: Any, array: Any, at: Any) -> Any:
    """The number at a flat position, without Numba's handling of negative indices."""
    return array.dtype(array, types.int64), lambda c, b, s, v: b.load(_locate(c, b, s, v)[0])


@_primitive
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring a flat position into the cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_locate(context, builder, signature, values)[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


@_primitive
def load(_: Any, array: Any, at: Any) -> Any:
    """The lanes from a flat position of an array that holds them all."""
    kind = _STORED[array.dtype]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _locate(context, builder, signature, values)[0]
        return builder.load(builder.bitcast(address, kind.llvm.as_pointer()), align=4)

    return kind(array, types.int64), generate


@_primitive
def exceeds(_: Any, number: Any, array: Any, at: Any) -> Any:
    """Where `number` is greater than the lanes of an int64 array that holds them all."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[1]).data
        address = builder.bitcast(builder.gep(data, [values[2]]), ir.VectorType(_I64, WIDTH).as_pointer())
        compare = _by_parts(lambda b, x, y: b.icmp_signed(">", x, y))
        return compare(builder, _spread(builder, values[0]), builder.load(address, align=8))

    return (_MASK(types.int64, array, types.int64), generate) if array.dtype == types.int64 else None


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
        address, left = _locate(context, builder, signature, values)
        stored = ir.VectorType(context.get_data_type(array.dtype), WIDTH)

        def read(pointer: Any) -> Any:
            lanes = builder.load(builder.bitcast(pointer, stored.as_pointer()), align=4)
            return lanes if array.dtype == types.float64 else builder.sitofp(lanes, _DOUBLE.llvm)

        result, copy = cgutils.alloca_once(builder, _DOUBLE.llvm), cgutils.alloca_once(builder, stored)
        with builder.if_else(builder.icmp_signed(">=", left, _I64(WIDTH)), likely=True) as (whole, part):
            with whole:
                builder.store(read(address), result)
            with part:
                _move(builder, builder.bitcast(copy, address.type), address, left)
                indices = ir.Constant(ir.VectorType(_I64, WIDTH), list(range(WIDTH)))
                inside = builder.icmp_signed("<", indices, _spread(builder, left))
                builder.store(builder.select(inside, read(copy), _spread(builder, values[2])), result)
        return builder.load(result)

    return _DOUBLE(array, types.int64, types.float64), generate


@_primitive
def store_part(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Store those lanes that fall inside a float64 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, left = _locate(context, builder, signature, values)
        _move(
            builder,
            address,
            builder.bitcast(cgutils.alloca_once_value(builder, values[2]), address.type),
            left,
        )
        return context.get_dummy_value()

    return (types.none(array, types.int64, _DOUBLE), generate) if array.dtype == types.float64 else None


def _move(builder: Any, target: Any, source: Any, most: Any) -> None:
    """Copy a packet's items, or only `most` of them."""
    with builder.if_else(builder.icmp_signed(">=", most, _I64(WIDTH)), likely=True) as (whole, part):
        with whole:
            cgutils.raw_memcpy(builder, target, source, _I64(WIDTH), _size_of(builder, source))
        with part, builder.if_then(builder.icmp_signed(">", most, _I64(0))):
            cgutils.raw_memcpy(builder, target, source, most, _size_of(builder, source))


def _size_of(builder: Any, pointer: Any) -> Any:
    return builder.ptrtoint(builder.gep(ir.Constant(pointer.type, None), [_I64(1)]), _I64)
