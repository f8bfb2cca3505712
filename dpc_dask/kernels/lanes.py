"""Sixteen numbers side by side: SIMD for kernels, which LLVM lowers to any processor's registers.

Lanes support + - * / and comparisons, also with a scalar. A comparison gives a mask, which
supports & | and ~. Each lane gets exactly the IEEE result that scalar code would.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from dpc_dask.kernels.jit import inlined
from dpc_dask.kernels.vectors import (
    BITS,
    DOUBLE,
    I32,
    I64,
    MASK,
    PART,
    SINGLE,
    STORED,
    WIDTH,
    WORD,
    Vector,
    by_parts,
    call_llvm,
    kind_of,
    on_lanes,
    parts_of,
    pick,
    spread,
)

Lanes: TypeAlias = Any  # these exist only inside kernels
Mask: TypeAlias = Any

_AHEAD = 48


def _primitive(function: Callable[..., Any]) -> Any:
    return intrinsic(function)


@_primitive
def full(_: Any, value: Any) -> Any:
    return DOUBLE(value), on_lanes(lambda _, lanes: lanes)


def _converted(lanes: Vector, kind: Vector) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        if WORD in (lanes, kind):
            return (builder.fptosi if kind == WORD else builder.sitofp)(value, kind.llvm)
        resize = builder.fptrunc if kind == SINGLE else builder.fpext  # either leaves its own type as it is
        return resize(value, kind.llvm)

    return kind(lanes), on_lanes(emit)


@_primitive
def single(_: Any, lanes: Any) -> Any:
    """Round to float32."""
    return _converted(lanes, SINGLE)


@_primitive
def double(_: Any, lanes: Any) -> Any:
    return _converted(lanes, DOUBLE)


@_primitive
def word(_: Any, lanes: Any) -> Any:
    """Whole numbers as int32."""
    return _converted(lanes, WORD)


@_primitive
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return DOUBLE(mask, chosen, other), on_lanes(by_parts(ir.IRBuilder.select))


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@_primitive
def minimum(_: Any, left: Any, right: Any) -> Any:
    return DOUBLE(left, right), on_lanes(_smaller)


@_primitive
def maximum(_: Any, left: Any, right: Any) -> Any:
    return DOUBLE(left, right), on_lanes(_larger)


def _llvm_function(name: str, *operands: Any) -> Any:
    kind = kind_of(*operands)
    return kind(*operands), on_lanes(lambda b, *x: call_llvm(b, f"llvm.{name}.{kind.suffix}", kind.llvm, *x))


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
    if left == WORD:
        return WORD(left, right, addend), on_lanes(_add_pair_products)
    return _llvm_function("fmuladd", left, right, addend)


def _add_pair_products(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """In the shape that LLVM knows as one instruction."""
    halves, wide = ir.VectorType(ir.IntType(16), 2 * WIDTH), ir.VectorType(I32, 2 * WIDTH)
    products = builder.mul(*(builder.sext(builder.bitcast(x, halves), wide) for x in (left, right)))
    even, odd = (
        builder.shuffle_vector(products, products, WORD.llvm(list(range(first, 2 * WIDTH, 2))))
        for first in (0, 1)
    )
    return builder.add(builder.add(even, odd), addend)


@_primitive
def power_of_two(_: Any, exponent: Any) -> Any:
    """2 ** exponent, for whole exponents from -1022 to 1023."""

    def emit(builder: Any, lanes: Any) -> Any:
        biased = builder.fadd(lanes, spread(builder, ir.DoubleType()(2.0**52 + 1023)))
        shifted = builder.shl(builder.bitcast(biased, ir.VectorType(I64, WIDTH)), spread(builder, I64(52)))
        return builder.bitcast(shifted, DOUBLE.llvm)

    return DOUBLE(exponent), on_lanes(emit)


def _across(join: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Any) -> Any:
        while (size := lanes.type.count // 2) > 0:
            lanes = join(builder, *(pick(builder, lanes, lanes, first, size) for first in (0, size)))
        return builder.extract_element(lanes, I32(0))

    return on_lanes(emit)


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
    return builder.zext(builder.bitcast(part, ir.IntType(PART)), I64)


@_primitive
def bits(_: Any, mask: Any) -> Any:
    """The mask as an integer, lane 0 lowest."""

    def emit(builder: Any, value: Any) -> Any:
        parts = enumerate(parts_of(builder, value))
        return functools.reduce(
            builder.or_, [builder.shl(_as_number(builder, x), I64(PART * at)) for at, x in parts]
        )

    return types.int64(mask), on_lanes(emit)


@_primitive
def any_of(_: Any, mask: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        folded = functools.reduce(builder.or_, parts_of(builder, value))
        return builder.icmp_unsigned("!=", _as_number(builder, folded), I64(0))

    return types.boolean(mask), on_lanes(emit)


@_primitive
def from_bits(_: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = builder.bitcast(builder.trunc(values[0], BITS), ir.VectorType(ir.IntType(1), WIDTH))
        return cgutils.pack_array(builder, parts_of(builder, whole))

    return MASK(types.int64), generate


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
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


@inlined
def ahead(array: Any, at: int) -> Any:
    """The item that a loop at `at` will need by the time that a prefetch arrives."""
    return item(array, min(at + _AHEAD, len(array) - 1))


@_primitive
def load(_: Any, array: Any, at: Any) -> Any:
    """The lanes from a flat position of an array that holds them all."""
    kind = STORED[array.dtype]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _locate(context, builder, signature, values)[0]
        return builder.load(builder.bitcast(address, kind.llvm.as_pointer()), align=4)

    return kind(array, types.int64), generate


@_primitive
def exceeds(_: Any, number: Any, array: Any, at: Any) -> Any:
    """Where `number` is greater than the lanes of an int64 array that holds them all."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[1]).data
        address = builder.bitcast(builder.gep(data, [values[2]]), ir.VectorType(I64, WIDTH).as_pointer())
        compare = by_parts(lambda b, x, y: b.icmp_signed(">", x, y))
        return compare(builder, spread(builder, values[0]), builder.load(address, align=8))

    return (MASK(types.int64, array, types.int64), generate) if array.dtype == types.int64 else None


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
            return lanes if array.dtype == types.float64 else builder.sitofp(lanes, DOUBLE.llvm)

        result, copy = cgutils.alloca_once(builder, DOUBLE.llvm), cgutils.alloca_once(builder, stored)
        with builder.if_else(builder.icmp_signed(">=", left, I64(WIDTH)), likely=True) as (whole, part):
            with whole:
                builder.store(read(address), result)
            with part:
                _move(builder, builder.bitcast(copy, address.type), address, left)
                indices = ir.Constant(ir.VectorType(I64, WIDTH), list(range(WIDTH)))
                inside = builder.icmp_signed("<", indices, spread(builder, left))
                builder.store(builder.select(inside, read(copy), spread(builder, values[2])), result)
        return builder.load(result)

    return DOUBLE(array, types.int64, types.float64), generate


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

    return (types.none(array, types.int64, DOUBLE), generate) if array.dtype == types.float64 else None


def _move(builder: Any, target: Any, source: Any, most: Any) -> None:
    """Copy a packet's items, or only `most` of them."""
    with builder.if_else(builder.icmp_signed(">=", most, I64(WIDTH)), likely=True) as (whole, part):
        with whole:
            cgutils.raw_memcpy(builder, target, source, I64(WIDTH), _size_of(builder, source))
        with part, builder.if_then(builder.icmp_signed(">", most, I64(0))):
            cgutils.raw_memcpy(builder, target, source, most, _size_of(builder, source))


def _size_of(builder: Any, pointer: Any) -> Any:
    return builder.ptrtoint(builder.gep(ir.Constant(pointer.type, None), [I64(1)]), I64)
