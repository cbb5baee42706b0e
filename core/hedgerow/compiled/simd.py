"""SIMD arithmetic that LLVM does not find by itself, written as portable IR.

A `Quad` is four float64 lanes that add, subtract, multiply and divide as one, and an `Octet` is eight; `quad[k]` reads
a lane. Beside such a vector, a number counts as that number in every lane. The lanes are rounded exactly as scalars
are, so results do not depend on the processor.
"""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, models, register_model

from hedgerow.arrays import Array
from hedgerow.compiled.pointers import item_address

LANES, OCTET = 4, 8


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, n_lanes: int) -> None:
        self.n_lanes = n_lanes
        super().__init__(name)


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.DoubleType(), vector.n_lanes))


_QUAD, _OCTET = _VectorType("Quad", LANES), _VectorType("Octet", OCTET)
register_model(_VectorType)(_VectorModel)


def broadcast(builder: ir.IRBuilder, value: ir.Value, n_lanes: int) -> ir.Value:
    """IR for a vector with `value` in every lane."""
    vector = builder.insert_element(ir.VectorType(value.type, n_lanes)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, n_lanes)(None))


def _lane_by_lane(*kinds: Any) -> Any:
    """The signature of an operation on vectors of one width and on numbers, or None for any other arguments."""
    vectors = {kind for kind in kinds if not isinstance(kind, types.Number | types.Boolean)}
    if vectors not in ({_QUAD}, {_OCTET}):
        return None
    (vector,) = vectors
    return vector(*[vector if kind == vector else types.float64 for kind in kinds])


def _on_vectors(generate: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    """A lowering that hands `generate` the builder and the arguments, with every number made a vector."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        n_lanes = next(kind.n_lanes for kind in signature.args if isinstance(kind, _VectorType))
        vectors = [arg if isinstance(arg.type, ir.VectorType) else broadcast(builder, arg, n_lanes) for arg in args]
        return generate(builder, *vectors)

    return lower


class _Arithmetic(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, kws: Any) -> Any:
        return _lane_by_lane(*args)


class _GetLane(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, kws: Any) -> Any:
        return types.float64(args[0], types.intp) if isinstance(args[0], _VectorType) else None


infer_global(operator.getitem)(_GetLane)
lower_builtin(operator.getitem, _VectorType, types.intp)(lambda _, builder, __, args: builder.extract_element(*args))
for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _operation in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        infer_global(_operation)(_Arithmetic)
        for _kinds in ((_VectorType, _VectorType), (_VectorType, types.float64), (types.float64, _VectorType)):
            lower_builtin(_operation, *_kinds)(_on_vectors(getattr(ir.IRBuilder, _instruction)))


if TYPE_CHECKING:
    Quad: TypeAlias = Array
    Octet: TypeAlias = Array
    Vector: TypeAlias = Array
    Lanes: TypeAlias = Vector | float

    def quad(first: float, second: float, third: float, fourth: float) -> Quad: ...
    def splat(value: float) -> Quad: ...
    def splat_octet(value: float) -> Octet: ...
    def load_quad(pointer: Array, index: int) -> Quad: ...
    def load_octet(pointer: Array, index: int) -> Octet: ...
    def gather_octet(pointer: Array, indices: Array) -> Octet: ...
    def store_quad(pointer: Array, index: int, value: Quad) -> None: ...
    def store_octet(pointer: Array, index: int, value: Octet) -> None: ...
    def blend(mask: int, if_set: Vector, if_not: Vector) -> Vector: ...
    def where_at_least(value: Lanes, least: Lanes, if_so: Lanes, if_not: Lanes) -> Vector: ...
    def where_equal(value: Lanes, other: Lanes, if_so: Lanes, if_not: Lanes) -> Vector: ...
    def lane_max(first: Lanes, second: Lanes) -> Vector: ...
    def lane_min(first: Lanes, second: Lanes) -> Vector: ...
    def lanes_at_least(value: Lanes, least: Lanes) -> int: ...
    def lane_sum(value: Vector) -> float: ...
    def largest_lane(value: Vector) -> float: ...
    def smallest_lane(value: Vector) -> float: ...
    def joined(lower: Quad, upper: Quad) -> Octet: ...
    def transposed(first: Vector, second: Vector, third: Vector, fourth: Vector) -> tuple[Vector, ...]: ...


else:
    Quad = Octet = Vector = Lanes = Any

    def _vector_of(builder, lanes):
        vector = ir.VectorType(lanes[0].type, len(lanes))(ir.Undefined)
        for position, lane in enumerate(lanes):
            vector = builder.insert_element(vector, lane, cgutils.int32_t(position))
        return vector

    def _shuffled(builder, first, second, lanes):
        return builder.shuffle_vector(first, second, ir.VectorType(cgutils.int32_t, len(lanes))(list(lanes)))

    @intrinsic
    def quad(typing_context, first, second, third, fourth):
        return _QUAD(*[types.float64] * LANES), lambda context, builder, _, args: _vector_of(builder, args)

    def _splat_load_and_store(vector):
        """For one width: a number in every lane, and the lanes from and to `pointer[index]` and up."""

        def address(context, builder, signature, args):
            item = item_address(context, builder, signature.args, args, vector.n_lanes)
            return builder.bitcast(item, context.get_value_type(vector).as_pointer())

        def splat(context, builder, signature, args):
            return broadcast(builder, args[0], vector.n_lanes)

        def load(context, builder, signature, args):
            return builder.load(address(context, builder, signature, args), align=8)

        def store(context, builder, signature, args):
            builder.store(args[2], address(context, builder, signature, args), align=8)
            return context.get_dummy_value()

        return (
            intrinsic(lambda _, value: (vector(types.float64), splat)),
            intrinsic(lambda _, pointer, index: (vector(pointer, types.intp), load)),
            intrinsic(lambda _, pointer, index, value: (types.none(pointer, types.intp, vector), store)),
        )

    splat, load_quad, store_quad = _splat_load_and_store(_QUAD)
    splat_octet, load_octet, store_octet = _splat_load_and_store(_OCTET)

    @intrinsic
    def gather_octet(typing_context, pointer, indices):
        """The whole numbers `pointer[indices[k]]` for the first eight k, by plain loads."""

        def generate(context, builder, signature, args):
            def item(kind, array, index):
                return builder.load(item_address(context, builder, (kind, types.intp), (array, index)))

            places = [item(indices, args[1], cgutils.intp_t(lane)) for lane in range(OCTET)]
            places = [context.cast(builder, at, indices.dtype, types.intp) for at in places]
            convert = builder.sitofp if pointer.dtype.signed else builder.uitofp
            items = _vector_of(builder, [item(pointer, args[0], at) for at in places])
            return convert(items, context.get_value_type(_OCTET))

        return _OCTET(pointer, indices), generate

    @intrinsic
    def blend(typing_context, mask, if_set, if_not):
        """Lane k of the one vector or the other, by bit k of the mask."""

        def generate(context, builder, signature, args):
            bits = builder.trunc(args[0], ir.IntType(if_set.n_lanes))
            return builder.select(builder.bitcast(bits, ir.VectorType(cgutils.bool_t, if_set.n_lanes)), *args[1:])

        return if_set(types.int64, if_set, if_set), generate

    def _where(comparison):
        def generate(builder, value, other, if_so, if_not):
            return builder.select(builder.fcmp_ordered(comparison, value, other), if_so, if_not)

        return intrinsic(lambda _, a, b, c, d: (_lane_by_lane(a, b, c, d), _on_vectors(generate)))

    where_at_least, where_equal = _where(">="), _where("==")

    def _larger(builder, first, second):
        return builder.select(builder.fcmp_ordered(">", first, second), first, second)

    def _smaller(builder, first, second):
        return builder.select(builder.fcmp_ordered("<", first, second), first, second)

    lane_max = intrinsic(lambda _, first, second: (_lane_by_lane(first, second), _on_vectors(_larger)))
    lane_min = intrinsic(lambda _, first, second: (_lane_by_lane(first, second), _on_vectors(_smaller)))

    @intrinsic
    def lanes_at_least(typing_context, value, least):
        """One bit per lane."""

        def generate(builder, value, least):
            bits = builder.bitcast(builder.fcmp_ordered(">=", value, least), ir.IntType(value.type.count))
            return builder.zext(bits, cgutils.intp_t)

        return types.intp(*_lane_by_lane(value, least).args), _on_vectors(generate)

    def _reduction(combine):
        """One number from all the lanes, by combining the lower half with the upper until one lane is left."""

        def generate(builder, value):
            while half := value.type.count // 2:
                halves = [_shuffled(builder, value, value, range(first, first + half)) for first in (0, half)]
                value = combine(builder, *halves)
            return builder.extract_element(value, cgutils.int32_t(0))

        return intrinsic(lambda _, value: (types.float64(value), _on_vectors(generate)))

    lane_sum, largest_lane, smallest_lane = map(_reduction, (ir.IRBuilder.fadd, _larger, _smaller))

    @intrinsic
    def joined(typing_context, lower, upper):
        """Two quads as the halves of an octet."""
        return _OCTET(_QUAD, _QUAD), lambda context, builder, _, args: _shuffled(builder, *args, range(OCTET))

    @intrinsic
    def transposed(typing_context, first, second, third, fourth):
        """Quad k of the result holds lane k of each argument. Of octets, each half is transposed by itself."""

        def generate(context, builder, signature, args):
            def mix(one, other, *lanes):
                places = [lane if lane < LANES else lane - LANES + first.n_lanes for lane in lanes]
                halves = range(0, first.n_lanes, LANES)
                return _shuffled(builder, one, other, [half + place for half in halves for place in places])

            pairs = [[mix(*args[at : at + 2], odd, odd + 4, odd + 2, odd + 6) for at in (0, 2)] for odd in (0, 1)]
            quads = [mix(*pair, half, half + 1, half + 4, half + 5) for half in (0, 2) for pair in pairs]
            return context.make_tuple(builder, signature.return_type, quads)

        return types.UniTuple(first, LANES)(*[first] * LANES), generate
