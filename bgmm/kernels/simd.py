"""A vector of `LANES` doubles as a Numba type, so that kernels read like scalar mathematics.

Numba's own vectoriser neither keeps sums in registers across loops nor vectorises `exp` and `log`.
LLVM lowers these operations to whatever vector instructions the processor has.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin, lower_cast, models, register_model

from bgmm.kernels.compiler import CPU_FEATURES

intrinsic: Any = extending.intrinsic  # its type hints count a first argument that callers omit

# Two registers' worth, so that two chains of dependent operations are always in flight.
LANES = 16 if "+avx512f" in CPU_FEATURES else 8
HALF = LANES // 2

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)


class VectorType(types.Type):
    """Numba's name for an LLVM vector."""

    def __init__(self, name: str, layout: ir.VectorType) -> None:
        self.layout = layout
        super().__init__(name)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.layout)


type Vector = Any  # for annotations: Numba infers the real type
_vector = VectorType("bgmm.vector", _DOUBLES)
_mask = VectorType("bgmm.mask", _FLAGS)


def _lanes(builder: Any, which: Sequence[int], *vectors: Any) -> Any:
    """Pick lanes from one vector, or from two laid end to end."""
    picks = ir.VectorType(ir.IntType(32), len(which))(list(which))
    return builder.shuffle_vector(vectors[0], vectors[-1], picks)


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_DOUBLES(ir.Undefined), value, ir.IntType(32)(0))
    return _lanes(builder, [0] * LANES, first)


@lower_cast(types.float64, _vector)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return _splat(builder, value)


def _define_operator(function: Any, result: Any, emit: Callable[..., Any]) -> None:
    """Give vectors a binary operator; a number on either side is broadcast."""
    operands = [(_vector, _vector), (_vector, types.float64), (types.float64, _vector)]
    members = {"key": function, "cases": [result(*pair) for pair in operands]}
    infer_global(function)(type("VectorOperator", (ConcreteTemplate,), members))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        typed = zip(args, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, x, kind, _vector) for x, kind in typed))

    for pair in operands:
        lower_builtin(function, *pair)(lower)


_FUSED = ("contract",)  # lets a multiply and an add fuse; NaN and infinity keep their meaning
for _functions, _result, _emit in [
    ((operator.add, operator.iadd), _vector, lambda b, x, y: b.fadd(x, y, flags=_FUSED)),
    ((operator.sub, operator.isub), _vector, lambda b, x, y: b.fsub(x, y, flags=_FUSED)),
    ((operator.mul, operator.imul), _vector, lambda b, x, y: b.fmul(x, y, flags=_FUSED)),
    ((operator.truediv,), _vector, lambda b, x, y: b.fdiv(x, y)),
    ((operator.lt,), _mask, lambda b, x, y: b.fcmp_ordered("<", x, y)),
    ((operator.gt,), _mask, lambda b, x, y: b.fcmp_ordered(">", x, y)),
    ((operator.eq,), _mask, lambda b, x, y: b.fcmp_ordered("==", x, y)),
]:
    for _function in _functions:
        _define_operator(_function, _result, _emit)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), _DOUBLES.as_pointer())


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Read the vector that starts `offset` numbers into a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _vector(array, types.intp), emit


@intrinsic
def load_halves(typing: Any, array: Any, low: Any, high: Any) -> Any:
    """Read a vector's two halves, a register each, from two offsets into a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        half = ir.VectorType(ir.DoubleType(), HALF).as_pointer()
        addresses = (_address(context, builder, signature, (args[0], at)) for at in args[1:])
        halves = [builder.load(builder.bitcast(at, half), align=8) for at in addresses]
        return _lanes(builder, range(LANES), *halves)

    return _vector(array, types.intp, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector `offset` numbers into a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.void(array, types.intp, _vector), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line `offset` numbers into an array. Past its end, nothing happens."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, word = _address(context, builder, signature, args), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(hint, [address, word(0), word(2), word(1)])  # read, keep in L2, data

    return types.void(array, types.intp), emit


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """Repeat a number in every lane."""
    return _vector(types.float64), lambda c, builder, _, args: _splat(builder, args[0])


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """Choose between two vectors, lane by lane."""
    return _vector(_mask, _vector, _vector), lambda c, builder, _, args: builder.select(*args)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """Add up the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shape = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _DOUBLES])
        name = f"llvm.vector.reduce.fadd.v{LANES}f64"
        reduce = cgutils.get_or_insert_function(builder.module, shape, name)
        return builder.call(reduce, [ir.DoubleType()(-0.0), args[0]], fastmath=("reassoc",))

    return types.float64(_vector), emit


@intrinsic
def half_totals(typing: Any, vector: Any) -> Any:
    """Add up the lanes of each half."""
    two = types.UniTuple(types.float64, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Neighbouring lanes are added first, so that the two halves' partial sums alternate.
        even = [start + lane for lane in range(0, HALF, 2) for start in (0, HALF)]
        odd = [lane + 1 for lane in even]
        sums = builder.fadd(_lanes(builder, even, *args), _lanes(builder, odd, *args))
        while (n := sums.type.count) > 2:
            halves = (_lanes(builder, range(at, at + n // 2), sums) for at in (0, n // 2))
            sums = builder.fadd(*halves)
        totals = [builder.extract_element(sums, ir.IntType(32)(lane)) for lane in (0, 1)]
        return context.make_tuple(builder, two, totals)

    return two(_vector), emit


def _bitwise(instruction: str) -> Any:
    """Make a function that applies an integer instruction to the bit patterns of a vector."""

    @intrinsic
    def apply(typing: Any, vector: Any, integer: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            bits, operand = builder.bitcast(args[0], _INTEGERS), _INTEGERS(integer.literal_value)
            return builder.bitcast(getattr(builder, instruction)(bits, operand), _DOUBLES)

        return (_vector(_vector, integer), emit) if hasattr(integer, "literal_value") else None

    return apply


bits_left, bits_right, bits_and, bits_or = map(_bitwise, ("shl", "lshr", "and_", "or_"))


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """Evaluate a polynomial, given its coefficients from the constant upward as a tuple."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        terms = [_splat(builder, number) for number in cgutils.unpack_tuple(builder, args[1])]
        power = args[0]
        while len(terms) > 1:  # Estrin's scheme, whose chains are shorter than Horner's
            highs = [builder.fmul(high, power, flags=_FUSED) for high in terms[1::2]]
            for at, high in enumerate(highs):
                terms[2 * at] = builder.fadd(terms[2 * at], high, flags=_FUSED)
            terms, power = terms[::2], builder.fmul(power, power)
        return terms[0]

    return _vector(_vector, coefficients), emit
