"""The processor's vector of floats as a numba type. Numba's own loops keep no vectors in registers."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_cast, models, overload, register_model

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
# The sums of one tile of a product must fit into the registers, of which AVX2 has half as many.
TILE_ROWS, TILE_COLUMNS = 4, 3 if LANES == 8 else 4

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_RELAXED = ("contract", "reassoc", "nsz")

# Kernels pass these: a vector, a pointer to vectors or to floats, and (pointer, row stride, column stride).
type Lanes = Any
type Pointer = Any
type Matrix = Any


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"Lanes{LANES}")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


@lower_cast(types.Number, _LanesType)
def _spread(context: Any, builder: Any, kind: Any, _: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), context.cast(builder, number, kind, types.float32), _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values, fastmath=_RELAXED)


def _total(builder: Any, vector: Any) -> Any:
    return _llvm(builder, "vector.reduce.fadd", _FLOAT, _FLOAT(0), vector)


def _lanewise(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    """A function of vectors. A number stands for itself in every lane."""

    def typed(_: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return emit(
                builder, *(context.cast(builder, *pair, _LANES) for pair in zip(values, kinds, strict=True))
            )

        return result(*kinds), generate

    if emit.__code__.co_argcount == 2:
        return intrinsic(lambda context, a: typed(context, a))
    return intrinsic(lambda context, a, b: typed(context, a, b))


filled = _lanewise(lambda _, a: a)
total = _lanewise(lambda builder, a: _total(builder, a), types.float32)
sqrt = _lanewise(lambda builder, a: _llvm(builder, "sqrt", _VECTOR, a))
floor = _lanewise(lambda builder, a: _llvm(builder, "floor", _VECTOR, a))
# A first argument that is not a number stays so.
at_least = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
where_positive = _lanewise(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, _VECTOR(None)), b, _VECTOR(None))
)
# Of a whole number: its bits are written into the exponent.
two_to_the = _lanewise(
    lambda builder, a: builder.bitcast(
        builder.shl(builder.add(builder.fptosi(a, _INTS), _INTS([127] * LANES)), _INTS([23] * LANES)), _VECTOR
    )
)


def _define(operations: tuple[Any, Any], instruction: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    for operation in operations:
        overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv, operator.itruediv), "fdiv")


def _pointer_to(kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, values[0])
        return builder.bitcast(array.data, context.get_value_type(signature.return_type))

    return intrinsic(lambda _, array: (types.CPointer(kind)(array), generate))


# Vectors need an array that is aligned to their size, as torch's are.
vectors_in, floats_in = _pointer_to(_LANES), _pointer_to(types.float32)
ahead: Any = intrinsic(
    lambda _, pointer, count: (
        pointer(pointer, types.intp),
        lambda context, builder, signature, values: builder.gep(values[0], values[1:]),
    )
)


def _tile(_: Any, out: Any, left: Any, right: Any, corner: Any, sizes: Any, adds: Any) -> Any:
    """One tile of `product`. Past the matrix's edge it repeats the last row or column, and stores nothing."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        to, first, second, at, (*ends, inner) = (cgutils.unpack_tuple(builder, value) for value in values[:5])
        index, zero = inner.type, inner.type(0)

        def address(matrix: Any, row: Any, column: Any) -> Any:
            return builder.gep(
                matrix[0], [builder.add(builder.mul(row, matrix[1]), builder.mul(column, matrix[2]))]
            )

        def lines(axis: int, count: int) -> list[tuple[Any, Any]]:
            wanted = [builder.add(at[axis], index(step)) for step in range(count)]
            inside = [builder.icmp_signed("<", line, ends[axis]) for line in wanted]
            return [(builder.select(ok, line, zero), ok) for line, ok in zip(wanted, inside, strict=True)]

        rows, columns = lines(0, TILE_ROWS), lines(1, TILE_COLUMNS)
        sums = [[cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in columns] for _ in rows]
        with cgutils.for_range(builder, inner) as loop:
            lefts, rights = (
                [
                    context.cast(
                        builder, builder.load(address(matrix, line, loop.index)), kind[0].dtype, _LANES
                    )
                    for line, _ in side
                ]
                for matrix, side, kind in ((first, rows, left), (second, columns, right))
            )
            for a, row_of_sums in zip(lefts, sums, strict=True):
                for b, cell in zip(rights, row_of_sums, strict=True):
                    builder.store(_llvm(builder, "fmuladd", _VECTOR, a, b, builder.load(cell)), cell)
        for (row, row_inside), row_of_sums in zip(rows, sums, strict=True):
            for (column, column_inside), cell in zip(columns, row_of_sums, strict=True):
                with builder.if_then(builder.and_(row_inside, column_inside), likely=True):
                    place, value = address(to, row, column), builder.load(cell)
                    value = value if out[0].dtype == _LANES else _total(builder, value)
                    builder.store(
                        builder.select(values[5], builder.fadd(value, builder.load(place)), value), place
                    )

    return types.void(out, left, right, corner, sizes, types.boolean), generate


tile: Any = intrinsic(_tile)
