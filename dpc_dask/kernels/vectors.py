"""The Numba types behind `lanes`, their operators, and what its code generation shares."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, config, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16

I32, I64, BITS = ir.IntType(32), ir.IntType(64), ir.IntType(WIDTH)


class Vector(types.Type):
    def __init__(self, dtype: Any, llvm: ir.Type, suffix: str = "") -> None:
        super().__init__(f"Lanes({dtype})")
        self.dtype, self.llvm, self.suffix = dtype, llvm, suffix


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


DOUBLE = Vector(types.float64, ir.VectorType(ir.DoubleType(), WIDTH), f"v{WIDTH}f64")
SINGLE = Vector(types.float32, ir.VectorType(ir.FloatType(), WIDTH), f"v{WIDTH}f32")
WORD = Vector(types.int32, ir.VectorType(I32, WIDTH))
STORED = {kind.dtype: kind for kind in (DOUBLE, SINGLE, WORD)}
_FEATURES = vars(config)["CPU_FEATURES"]  # that Numba compiles for; None stands for this processor's
# A mask is kept in parts of one register each. Without the mask registers of AVX-512, LLVM would
# squeeze a whole one into bytes at every step.
PART = WIDTH if "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES) else 4
_PART_BITS = ir.VectorType(ir.IntType(1), PART)
MASK = Vector(types.boolean, ir.ArrayType(_PART_BITS, WIDTH // PART))


def spread(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, WIDTH), ir.Undefined)
    first = builder.insert_element(empty, scalar, I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(I32, WIDTH), [0] * WIDTH))


def pick(builder: Any, left: Any, right: Any, first: int, count: int) -> Any:
    """`count` lanes from `first`, of two vectors laid end to end."""
    indices = ir.Constant(ir.VectorType(I32, count), list(range(first, first + count)))
    return builder.shuffle_vector(left, right, indices)


def parts_of(builder: Any, value: Any) -> list[Any]:
    if value.type == MASK.llvm:
        return cgutils.unpack_tuple(builder, value)
    return [pick(builder, value, value, first, PART) for first in range(0, WIDTH, PART)]


def by_parts(emit: Callable[..., Any]) -> Callable[..., Any]:
    def emit_whole(builder: Any, *operands: Any) -> Any:
        parts = [emit(builder, *part) for part in zip(*(parts_of(builder, x) for x in operands), strict=True)]
        if parts[0].type == _PART_BITS:
            return cgutils.pack_array(builder, parts)
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [pick(builder, low, high, 0, 2 * low.type.count) for low, high in pairs]
        return parts[0]

    return emit_whole


def call_llvm(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def kind_of(*operands: Any) -> Vector:
    return next((kind for kind in operands if isinstance(kind, Vector) and kind != MASK), DOUBLE)


def on_lanes(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation for an operation whose scalar operands stand for all lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = kind_of(*signature.args).dtype
        operands = [
            value if isinstance(kind, Vector) else spread(builder, context.cast(builder, value, kind, dtype))
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, *operands)

    return generate


def _define(operators: list[Any], emit: Callable[..., Any], result: Vector | None = None) -> None:
    def typer(left: Any, right: Any) -> Vector | None:
        if isinstance(left, Vector) or isinstance(right, Vector):
            return result or kind_of(left, right)
        return None

    for function in operators:
        type_callable(function)(lambda _: typer)
        for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(function, *pair)(on_lanes(emit))


_define([operator.add, operator.iadd], ir.IRBuilder.fadd)
_define([operator.sub], ir.IRBuilder.fsub)
_define([operator.mul], ir.IRBuilder.fmul)
_define([operator.truediv], ir.IRBuilder.fdiv)
_define([operator.and_], by_parts(ir.IRBuilder.and_), MASK)
_define([operator.or_], by_parts(ir.IRBuilder.or_), MASK)
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _compare = by_parts(lambda b, x, y, sign=_sign: b.fcmp_ordered(sign, x, y))
    _define([getattr(operator, _name)], _compare, MASK)
type_callable(operator.invert)(lambda _: lambda mask: MASK if mask == MASK else None)
lower_builtin(operator.invert, Vector)(on_lanes(by_parts(ir.IRBuilder.not_)))
