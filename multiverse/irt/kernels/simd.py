"""A SIMD vector type of eight float64 lanes, for compiled loops over quadrature nodes.

Numba vectorizes only a long inner loop, and the kernels have a few dozen nodes. This type lets them hold
consecutive nodes in a register and loop over a student's table rows instead, which
`benchmarks/speed/simd_kernel.py` shows to be faster. LLVM splits the vector on processors with narrower
registers. Arrays are C-contiguous float64, and an offset counts from their first element.

Numba's cache does not see edits in this file: after one, delete `__pycache__` beside it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
_DOUBLE = ir.DoubleType()
_VECTOR = ir.VectorType(_DOUBLE, LANES)
# Callers omit the first argument, which is Numba's typing context.
_operation: Callable[[Any], Callable[..., Any]] = intrinsic


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, value_type: _LanesType) -> None:
        super().__init__(manager, value_type, _VECTOR)


def _get_address(context: Any, builder: Any, value_type: types.Array, array: Any, offset: Any) -> Any:
    assert (value_type.dtype, value_type.layout) == (types.float64, "C")
    data = context.make_array(value_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


@_operation
def load_vector(_: Any, array: Any, offset: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_get_address(context, builder, array, *arguments), align=8)

    return _lanes(array, types.int64), generate_code


@_operation
def store_vector(_: Any, array: Any, offset: Any, values: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_address(context, builder, array, *arguments[:2]), align=8)

    return types.void(array, types.int64, _lanes), generate_code


@_operation
def broadcast_scalar(_: Any, value: Any) -> Any:
    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        values = _VECTOR(None)
        for lane in range(LANES):
            values = builder.insert_element(values, arguments[0], ir.IntType(32)(lane))
        return values

    return _lanes(types.float64), generate_code


@_operation
def sum_lanes(_: Any, values: Any) -> Any:
    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        value_type = ir.FunctionType(_DOUBLE, [_DOUBLE, _VECTOR])
        reduce = get_or_insert_function(builder.module, value_type, f"llvm.vector.reduce.fadd.v{LANES}f64")
        return builder.call(reduce, [_DOUBLE(0), *arguments], fastmath=["reassoc", "nsz"])

    return types.float64(_lanes), generate_code


@_operation
def has_lane_above(_: Any, values: Any, limits: Any) -> Any:
    """Return whether any value is above its limit, or either is NaN."""

    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        flags = builder.bitcast(builder.fcmp_unordered(">", *arguments), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", flags, flags.type(0))

    return types.boolean(_lanes, _lanes), generate_code


def _register_operator(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda _: lambda left, right: _lanes if left == right == _lanes else None)
    lower_builtin(operation, _lanes, _lanes)(
        lambda _, builder, __, arguments: getattr(builder, instruction)(*arguments, flags=["contract"])
    )


_register_operator(operator.add, "fadd")
_register_operator(operator.iadd, "fadd")
_register_operator(operator.mul, "fmul")
_register_operator(operator.imul, "fmul")
