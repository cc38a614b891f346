"""Eight floats at once, for kernels whose loops are too short for the compiler's own vectoriser.

Arithmetic and comparisons work lane by lane, and a number stands for eight copies of itself. LLVM maps them
to whatever vectors the processor has. The functions of single lanes also take plain numbers.
"""

import operator
from collections.abc import Callable
from functools import reduce, wraps
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from dgm.kernels.provenance import noted

LANES = 8
_intrinsic: Callable[[Any], Any] = intrinsic  # Python's type checkers cannot follow lanes
_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_ROOT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))


class _Lanes(types.Type):
    def __init__(self, name: str, element: ir.Type) -> None:
        super().__init__(name)
        self.vector = ir.VectorType(element, LANES)


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, kind.vector)


_FLOATS, _FLAGS = _Lanes("float64_lanes", _DOUBLE), _Lanes("boolean_lanes", ir.IntType(1))


def padded(size: int) -> int:
    """The length of the whole vectors that hold `size` numbers."""
    return -(-size // LANES) * LANES


def aligned_zeros(rows: int, width: int) -> np.ndarray:
    """A matrix in which no vector straddles two cache lines, if `width` is `padded`."""
    room = np.zeros(rows * width + LANES)
    first = -room.ctypes.data // room.itemsize % LANES
    return room[first : first + rows * width].reshape(rows, width)


def _shuffled(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, LANES)(list(lanes)))


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Numbers as float64, and copied to every lane if the call involves lanes."""
    wide = any(isinstance(kind, _Lanes) for kind in (*signature.args, signature.return_type))
    operands = []
    for kind, value in zip(signature.args, values, strict=True):
        if isinstance(kind, types.Number):
            value = context.cast(builder, value, kind, types.float64)
            if wide:
                value = builder.insert_element(_FLOATS.vector(None), value, _INT32(0))
                value = _shuffled(builder, value, value, [0] * LANES)
        operands.append(value)
    return operands


def _like(value: Any, element: ir.Type) -> Any:
    """`element`, or a vector of them if `value` is one."""
    return ir.VectorType(element, LANES) if isinstance(value.type, ir.VectorType) else element


def _llvm(builder: Any, name: str, value: Any, result: Any = None) -> Any:
    suffix = f"v{LANES}f64" if isinstance(value.type, ir.VectorType) else "f64"
    kind = ir.FunctionType(result or value.type, [value.type])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}"), [value]
    )


def _define(function: Any, result: _Lanes, emit: Callable[..., Any]) -> None:
    """Give a binary operator its meaning where either operand is lanes."""

    def typer(left: Any, right: Any) -> _Lanes | None:
        return result if _FLOATS in (left, right) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature, values))

    type_callable(function)(lambda context: typer)
    for pair in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(function, *pair)(lower)


for _name, _emit in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), _FLOATS, getattr(ir.IRBuilder, _emit))
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _define(getattr(operator, _name), _FLAGS, lambda b, x, y, symbol=_symbol: b.fcmp_ordered(symbol, x, y))


def _primitive(result: Any = None) -> Callable[[Callable[..., Any]], Any]:
    """Make a function for kernels of one that emits its instructions.

    It returns the `result` type or, by default, lanes if any argument is lanes and else a float.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *_operands(context, builder, signature, values))

        @wraps(noted(emit))  # Numba reads the parameters' names
        def typer(context: Any, *kinds: Any) -> Any:
            wide = any(isinstance(kind, _Lanes) for kind in kinds)
            return (result or (_FLOATS if wide else types.float64))(*kinds), lower

        return _intrinsic(typer)

    return define


@_primitive()
def where(builder: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    return builder.select(condition, chosen, otherwise)


@_primitive()
def maximum(builder: Any, x: Any, bound: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", x, bound), bound, x)


@_primitive()
def minimum(builder: Any, x: Any, bound: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, bound), bound, x)


@_primitive()
def sqrt(builder: Any, x: Any) -> Any:
    return _llvm(builder, "sqrt", x)


@_primitive()
def floor(builder: Any, x: Any) -> Any:
    return _llvm(builder, "floor", x)


@_primitive()
def power_of_two(builder: Any, exponent: Any) -> Any:
    """For a whole `exponent` between -1,022 and 1,023."""
    integers = _like(exponent, _INT64)
    whole = builder.sext(builder.fptosi(exponent, _like(exponent, _INT32)), integers)
    return builder.bitcast(builder.shl(builder.add(whole, integers(1023)), integers(52)), exponent.type)


@_primitive()
def rounded_log2(builder: Any, x: Any) -> Any:
    integers = _like(x, _INT64)
    whole = builder.ashr(builder.sub(builder.bitcast(x, integers), integers(_ROOT_HALF_BITS)), integers(52))
    return builder.sitofp(builder.trunc(whole, _like(x, _INT32)), x.type)


@_primitive(_FLOATS)
def copies(builder: Any, number: Any) -> Any:
    return number


@_primitive(_FLOATS)
def counting_from(builder: Any, first: Any) -> Any:
    return builder.fadd(first, _FLOATS.vector([float(lane) for lane in range(LANES)]))


@_primitive(_FLOATS)
def cumulative(builder: Any, x: Any) -> Any:
    for lag in (1, 2, 4):
        x = builder.fadd(x, _shuffled(builder, x.type(0.0), x, range(LANES - lag, 2 * LANES - lag)))
    return x


@_primitive(types.float64)
def last(builder: Any, x: Any) -> Any:
    return builder.extract_element(x, _INT32(LANES - 1))


@_primitive(types.float64)
def total(builder: Any, x: Any) -> Any:
    return reduce(builder.fadd, (builder.extract_element(x, _INT32(lane)) for lane in range(LANES)))


@_primitive(types.float64)
def largest(builder: Any, x: Any) -> Any:
    return _llvm(builder, "vector.reduce.fmax", x, _DOUBLE)


@_primitive(types.int64)
def count(builder: Any, flags: Any) -> Any:
    """How many of the lanes are true."""
    return builder.zext(builder.ctpop(builder.bitcast(flags, ir.IntType(LANES))), _INT64)


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """Of the vector that starts at an index of an array. Only that first number's bounds can be checked."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    index = cgutils.unpack_tuple(builder, values[1])
    first = cgutils.get_item_pointer(
        context, builder, kinds[0], array, index, False, context.enable_boundscheck
    )
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kinds[0].dtype), LANES).as_pointer())


@_intrinsic
def load(context: Any, array: Any, *index: Any) -> Any:
    """Eight numbers of a contiguous float32 or float64 array, from this index on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, signature.args, values), align=4)
        return builder.fpext(loaded, _FLOATS.vector)

    return _FLOATS(array, types.StarArgUniTuple(types.intp, len(index))), lower


@_intrinsic
def store(context: Any, value: Any, array: Any, *index: Any) -> Any:
    """Put lanes in a contiguous float64 array, from this index on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[0], _address(context, builder, signature.args[1:], values[1:]), align=8)

    return types.none(_FLOATS, array, types.StarArgUniTuple(types.intp, len(index))), lower
