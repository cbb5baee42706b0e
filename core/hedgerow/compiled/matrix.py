"""A two-dimensional array of float32 or float64 in any memory order, as one type, so that none is ever copied.

Numba would compile a kernel once for each type, order and writability. A kernel whose `entry_point` was made with
`ANY_MATRIX` takes them all; nothing checks what it is then passed.
"""

import math
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from hedgerow.arrays import Floats
from hedgerow.compiled.jit import entry_point, subroutine
from hedgerow.compiled.pointers import Pointer, skip


class View(NamedTuple):
    """Addresses and steps are in bytes."""

    address: int
    n_rows: int
    width: int
    row_step: int
    column_step: int
    item_size: int


NO_VIEW = View(0, 0, 0, 0, 0, 0)


class _Unopened(types.NamedUniTuple):  # type: ignore[misc]
    """A `View` to compiled code, and an array to Python."""


def _unbox_array(kind: _Unopened, given: Any, context: Any) -> Any:
    builder = context.builder
    array = context.context.make_array(types.Array(types.float64, 2, "A"))(context.context, builder)
    adapt = ir.FunctionType(cgutils.int32_t, [given.type, cgutils.voidptr_t])  # Numba's, which takes no reference
    adapt = cgutils.get_or_insert_function(builder.module, adapt, "numba_adapt_ndarray")
    failed = builder.call(adapt, [given, builder.bitcast(array._getpointer(), cgutils.voidptr_t)])
    shape, steps = (cgutils.unpack_tuple(builder, pair) for pair in (array.shape, array.strides))
    fields = [builder.ptrtoint(array.data, cgutils.intp_t), *shape, *steps, array.itemsize]
    return NativeValue(cgutils.pack_array(builder, fields), is_error=cgutils.is_not_null(builder, failed))


register_model(_Unopened)(models.UniTupleModel)
unbox(_Unopened)(_unbox_array)
ANY_MATRIX = SimpleNamespace(_numba_type_=_Unopened(types.intp, len(View._fields), View))


@cache
def for_any_matrices(compiled: Callable[..., Any], count: int) -> Callable[..., Any]:
    """The entry point of a kernel whose arguments are `count` matrices."""
    return entry_point(compiled, *[ANY_MATRIX] * count)


if TYPE_CHECKING:

    def float_at(address: int, offset: int, item_size: int) -> float: ...
    def float64_cells(matrix: View) -> Floats: ...

else:

    @intrinsic
    def float_at(typing_context, address, offset, item_size):
        def generate(context, builder, signature, args):
            value = cgutils.alloca_once(builder, ir.DoubleType())
            address = builder.gep(builder.inttoptr(args[0], cgutils.voidptr_t), [args[1]])
            with builder.if_else(builder.icmp_signed("==", args[2], args[2].type(4))) as branches:
                for branch, kind in zip(branches, (ir.FloatType(), ir.DoubleType()), strict=True):
                    with branch:
                        item = builder.load(builder.bitcast(address, kind.as_pointer()), align=1)
                        builder.store(builder.fpext(item, ir.DoubleType()), value)
            return builder.load(value)

        return types.float64(types.intp, types.intp, types.intp), generate

    @intrinsic
    def float64_cells(typing_context, matrix):
        """`pointers.refer` for a matrix that is known to be C-ordered float64."""

        def generate(context, builder, signature, args):
            address, n_rows, width, *_ = cgutils.unpack_tuple(builder, args[0])
            data = builder.inttoptr(address, cgutils.voidptr_t)
            return cgutils.make_anonymous_struct(builder, [data, builder.mul(n_rows, width)])

        return Pointer(types.float64)(matrix), generate


@subroutine(inline=True)
def cell_at(matrix: View, row: int, column: int) -> float:
    """The cell as a float64, whatever the precision and order of the matrix."""
    return float_at(matrix.address, row * matrix.row_step + column * matrix.column_step, matrix.item_size)


@subroutine(inline=True)
def copy_rows(matrix: View, first_row: int, n_rows: int, cells: Floats) -> bool:
    """Copy some rows to `cells`, as C-ordered float64. Returns whether any cell is infinite."""
    n_lines, count, step, found = n_rows, matrix.width, matrix.column_step, False
    if matrix.row_step == count * step:
        n_lines, count = 1, n_lines * count
    for line in range(n_lines):
        start, copies = matrix.address + (first_row + line) * matrix.row_step, skip(cells, line * count)
        if step == matrix.item_size == 4:  # with constant steps, the loops are vectorised
            found |= _copy_line(start, count, 4, 4, copies)
        elif step == matrix.item_size:
            found |= _copy_line(start, count, 8, 8, copies)
        else:
            found |= _copy_line(start, count, step, matrix.item_size, copies)
    return found


@subroutine(inline=True)
def _copy_line(start: int, count: int, step: int, item_size: int, copies: Floats) -> bool:
    found = False
    for position in range(count):
        value = copies[position] = float_at(start, position * step, item_size)
        found |= abs(value) == math.inf
    return found


@subroutine(inline=True)
def holds_infinity(matrix: View) -> bool:
    """Whether any cell is infinite. Cells are read in the order in which they lie in memory."""
    n_lines, line_step, count, step = matrix.n_rows, matrix.row_step, matrix.width, matrix.column_step
    if line_step == matrix.item_size and n_lines > 1:
        n_lines, line_step, count, step = count, step, n_lines, line_step
    if line_step == count * step:
        n_lines, count = 1, n_lines * count
    for line in range(n_lines):
        start = matrix.address + line * line_step
        if step == matrix.item_size == 4:  # with constant steps, the loops are vectorised
            found = _line_holds_infinity(start, count, 4, 4)
        elif step == matrix.item_size:
            found = _line_holds_infinity(start, count, 8, 8)
        else:
            found = _line_holds_infinity(start, count, step, matrix.item_size)
        if found:
            return True
    return False


@subroutine(inline=True)
def _line_holds_infinity(start: int, count: int, step: int, item_size: int) -> bool:
    found = False
    for position in range(count):
        found |= abs(float_at(start, position * step, item_size)) == math.inf
    return found
