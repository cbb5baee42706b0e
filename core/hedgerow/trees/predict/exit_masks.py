"""The masks of 64 rows, each with a bit for every exit of a crown that the row may still reach.

Each test is `(masks, columns, first, operand, kept)`. It compares `columns[first + row]` with the operand, both as the
bits of 32-bit numbers, and leaves only the `kept` bits in the masks of the rows that pass. `masks` is MASK_WORDS words.
"""

from typing import TYPE_CHECKING

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from hedgerow.arrays import Array
from hedgerow.compiled.pointers import item_address
from hedgerow.compiled.simd import broadcast

ROWS = 64
MASK_WORDS = ROWS // 2
LINE_MASKS = 16  # in a cache line

if TYPE_CHECKING:

    def clear_if_above(masks: Array, columns: Array, first: int, limit: int, kept: int) -> None: ...
    def clear_unless_at_most(masks: Array, columns: Array, first: int, limit: int, kept: int) -> None: ...
    def clear_if_among(masks: Array, columns: Array, first: int, categories: int, kept: int) -> None: ...
    def clear_by_line(masks: Array, lines: Array, first: int) -> None: ...
    def first_exit(masks: Array, row: int) -> int: ...
    def equal_rows(columns: Array, first: int, value: float) -> int: ...

else:
    _WORDS, _FLOATS = ir.VectorType(cgutils.int32_t, ROWS), ir.VectorType(ir.FloatType(), ROWS)
    _ZEROS = _WORDS(None)

    def _clearing(kind, passes):
        def generate(context, builder, signature, args):
            operand = broadcast(builder, builder.bitcast(args[3], kind.element), ROWS)
            cells = item_address(context, builder, signature.args[1:], args[1:], ROWS)
            column = builder.load(builder.bitcast(cells, kind.as_pointer()), align=4)
            address = builder.bitcast(builder.extract_value(args[0], 0), _WORDS.as_pointer())
            masks = builder.load(address, align=8)
            cleared = builder.and_(masks, broadcast(builder, args[4], ROWS))
            builder.store(builder.select(passes(builder, column, operand), cleared, masks), address, 8)
            return context.get_dummy_value()

        def typing(typing_context, masks, columns, first, operand, kept):
            return types.none(masks, columns, types.intp, types.int32, types.int32), generate

        return intrinsic(typing)

    # The first two differ in what they do with NaN.
    clear_if_above = _clearing(_FLOATS, lambda builder, *pair: builder.fcmp_ordered(">", *pair))
    clear_unless_at_most = _clearing(_FLOATS, lambda builder, *pair: builder.fcmp_unordered(">", *pair))
    clear_if_among = _clearing(_WORDS, lambda builder, *pair: builder.icmp_signed("!=", builder.and_(*pair), _ZEROS))

    @intrinsic
    def clear_by_line(typing_context, masks, lines, first):
        """AND the first LINE_MASKS masks with those from `lines[first]` on."""

        def generate(context, builder, signature, args):
            kind = ir.VectorType(cgutils.int32_t, LINE_MASKS).as_pointer()
            line = builder.bitcast(item_address(context, builder, signature.args[1:], args[1:], LINE_MASKS), kind)
            address = builder.bitcast(builder.extract_value(args[0], 0), kind)
            builder.store(builder.and_(builder.load(address, align=8), builder.load(line, align=4)), address, 8)
            return context.get_dummy_value()

        return types.none(masks, lines, types.intp), generate

    @intrinsic
    def equal_rows(typing_context, columns, first, value):
        """A bit for each row whose cell is this float32."""

        def generate(context, builder, signature, args):
            cells = builder.bitcast(item_address(context, builder, signature.args, args, ROWS), _FLOATS.as_pointer())
            are_equal = builder.fcmp_ordered("==", builder.load(cells, align=4), broadcast(builder, args[2], ROWS))
            return builder.bitcast(are_equal, ir.IntType(ROWS))

        return types.int64(columns, types.intp, types.float32), generate

    @intrinsic
    def first_exit(typing_context, masks, row):
        """The lowest bit of a row's mask, which is never empty."""

        def generate(context, builder, signature, args):
            halves = builder.bitcast(builder.extract_value(args[0], 0), cgutils.int32_t.as_pointer())
            mask = builder.load(builder.gep(halves, [args[1]]))
            return builder.zext(builder.cttz(mask, cgutils.true_bit), cgutils.intp_t)

        return types.intp(masks, types.intp), generate
