"""A numba value that holds one float32 for each of ``WIDTH`` genes.

Numba vectorizes loops but keeps their arrays in memory. A value of this type stays in SIMD registers, on any CPU:
LLVM cuts it to the width that the machine has. It supports ``+``, ``-``, ``*`` and ``/`` with its like.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 64

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, WIDTH)
_ZEROS = ir.Constant(_VECTOR, None)
_FAST = ("fast",)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="stged.Lanes")


_LANES = _Lanes()
register_model(_Lanes)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _VECTOR))


def _arithmetic(instruction: str, *operators: Callable[..., Any]) -> None:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=_FAST)

    for function in operators:
        type_callable(function)(lambda context: lambda a, b: _LANES if a == b == _LANES else None)
        lower_builtin(function, _Lanes, _Lanes)(lower)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul)
_arithmetic("fdiv", operator.truediv)


def block(rows: int) -> np.ndarray:
    """Allocate rows x ``WIDTH`` zeros that start at a cache line."""
    memory = np.zeros((rows + 1) * WIDTH, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + rows * WIDTH].reshape(rows, WIDTH)


def _row_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [args[1]])


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """Read a row of a C-ordered float32 array that has ``WIDTH`` columns."""
    return _LANES(array, types.intp), lambda c, b, s, args: b.load(_row_pointer(c, b, s, args), align=4)


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """Write such a row."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row_pointer(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _LANES), lower


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """Put one number in every lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_ZEROS, args[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INDEX, WIDTH), None))

    return _LANES(types.float32), lower


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """Take the larger value in each lane."""
    return _LANES(a, b), lambda c, builder, s, args: builder.select(builder.fcmp_ordered(">", *args), *args)


@intrinsic
def where_positive(typing: Any, test: Any, value: Any) -> Any:
    """Keep ``value`` in the lanes where ``test`` is positive, and zero the others."""
    return _LANES(test, value), lambda c, b, s, args: b.select(b.fcmp_ordered(">", args[0], _ZEROS), args[1], _ZEROS)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """Sum the lanes."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_FLOAT, [_FLOAT, _VECTOR])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{WIDTH}f32")
        return builder.call(reduce, [_FLOAT(0), args[0]], fastmath=_FAST)

    return types.float32(value), lower
