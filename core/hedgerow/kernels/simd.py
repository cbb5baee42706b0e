"""The machine operations under kernel methods, written as LLVM vector code for float32 and float64 alike.

Rows are handled in *panels* of 64: a panel holds one feature of its 64 rows side by side, (n_features, 64).
Every sum here runs in one fixed order, so a kernel value has the same bits however the rows are blocked.
Arrays must be C-contiguous. Only functions that `hedgerow.compiled.jit` compiles can call these.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numba
from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic
from numpy.polynomial import Chebyshev, Polynomial

from hedgerow.compiled.simd import broadcast

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba_intrinsic

PANEL = 64
SQUARE = 8
POSITION_LIMIT = 2**14  # `argmax_key` keeps positions below this

_FEATURES = get_host_cpu_features().flatten() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
_TILE_BITS = 4 * 512 if "+avx512f" in _FEATURES else 2 * 256  # of one row's sums in a tile
TILE_HEIGHT = 4  # rows compared at a time: their sums fill half of the registers, and none is spilled
_PLAIN_TILE_HEIGHT = 6  # for inner products that skip nothing, which need the fewest other registers
_CHUNK = 512  # features compared at a time: that much of a panel stays in the processor's cache
RUN = 64  # features summed before the sum joins the total, which keeps the rounding of long sums small
_FEATURES_AHEAD = 2 * RUN  # of a row, which are fetched from memory while these are compared


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    element, lanes = (a.type.element, f"v{a.type.count}") if isinstance(a.type, ir.VectorType) else (a.type, "")
    name = f"llvm.fmuladd.{lanes}{element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(a.type, [a.type] * 3), name)
    return builder.call(function, [a, b, c])


def _prefetch(builder: Any, address: Any) -> None:
    """Into the second cache, for reading. The address need not be valid."""
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 2, 1))])


def _lanes_at(builder: Any, array: Any, row: Any, first: Any, lanes: int) -> Any:
    """A pointer to `lanes` values of an (n, 64) array, from [row, first]."""
    address = builder.gep(array.data, [builder.add(builder.mul(row, row.type(PANEL)), first)])
    return builder.bitcast(address, ir.VectorType(array.data.type.pointee, lanes).as_pointer())


def _arrays(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    typed = zip(signature.args, arguments, strict=True)
    return [context.make_array(kind)(context, builder, x) for kind, x in typed if isinstance(kind, types.Array)]


@contextlib.contextmanager
def _spans(builder: Any, start: Any, stop: Any, size: int) -> Iterator[tuple[Any, Any]]:
    """A loop over consecutive (start, stop) pairs, at most `size` apart."""
    with cgutils.for_range_slice(builder, start, stop, start.type(size)) as (first, _):
        last = builder.add(first, start.type(size))
        yield first, builder.select(builder.icmp_signed("<", last, stop), last, stop)


@contextlib.contextmanager
def _set_bits(builder: Any, word: Any, first: Any) -> Iterator[Any]:
    """A loop over `first` plus the position of each bit that is set in a word, from the lowest."""
    left = cgutils.alloca_once_value(builder, word)
    test, body, end = (builder.append_basic_block(f"bits.{name}") for name in ("test", "body", "end"))
    builder.branch(test)
    builder.position_at_end(test)
    bits = builder.load(left)
    builder.cbranch(cgutils.is_not_null(builder, bits), body, end)
    builder.position_at_end(body)
    builder.store(builder.and_(bits, builder.sub(bits, bits.type(1))), left)
    yield cgutils.Loop(builder.add(first, builder.cttz(bits, cgutils.true_bit)), None)
    builder.branch(test)
    builder.position_at_end(end)


def _comparison(distance: bool) -> Callable[..., Any]:
    """`compare(values, rows, panel, n_lanes, out, nonzeros)` compares rows with a panel, in tiles held in registers.

    out[r, t] is the squared distance, or the inner product, of values[rows[r], : len(panel)] and panel[:, t].
    A tile that lies beyond the first `n_lanes` is zero, and costs next to nothing.

    `nonzeros` is None, or for inner products a word for each row and each run of its features, with a bit for each
    value that is not zero. Features that are zero in all of a tile's rows are then skipped, which changes no result.
    """

    def each_feature(builder: Any, optional: list[Any], numbers: list[Any], start: Any, stop: Any) -> Any:
        if not optional:
            return cgutils.for_range(builder, stop, start=start)
        (nonzeros,) = optional
        n_runs, run = builder.extract_value(nonzeros.shape, 1), builder.udiv(start, start.type(RUN))
        words = [builder.gep(nonzeros.data, [builder.add(builder.mul(row, n_runs), run)]) for row in numbers]
        word = functools.reduce(builder.or_, map(builder.load, words))
        return _set_bits(builder, builder.select(builder.icmp_signed("<", start, stop), word, word.type(0)), start)

    def tile(
        builder: Any, arrays: list[Any], positions: list[Any], numbers: list[Any], features: Any, first: Any, lanes: int
    ) -> None:
        values, _, panel, out, *nonzeros = arrays
        width = builder.extract_value(values.shape, 1)
        starts = [builder.gep(values.data, [builder.mul(row, width)]) for row in numbers]
        zero = ir.VectorType(values.data.type.pointee, lanes)(None)
        sums = [cgutils.alloca_once_value(builder, zero) for _ in starts]
        for start in starts:  # the tiles across a panel each ask for another part of that run
            _prefetch(
                builder, builder.gep(start, [builder.add(builder.add(features[0], first), width.type(_FEATURES_AHEAD))])
            )
        with each_feature(builder, nonzeros, numbers, *features) as feature:
            z = builder.load(_lanes_at(builder, panel, feature.index, first, lanes), align=1)
            for start, total in zip(starts, sums, strict=True):
                x = broadcast(builder, builder.load(builder.gep(start, [feature.index])), lanes)
                a, b = (builder.fsub(z, x),) * 2 if distance else (z, x)
                builder.store(_fma(builder, a, b, builder.load(total)), total)
        results = [_lanes_at(builder, out, r, first, lanes) for r in positions]
        with builder.if_then(builder.icmp_signed(">", features[0], width.type(0))):
            for result, total in zip(results, sums, strict=True):
                builder.store(builder.fadd(builder.load(result, align=1), builder.load(total)), total)
        for result, total in zip(results, sums, strict=True):
            builder.store(builder.load(total), result, align=1)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays, lanes = _arrays(context, builder, signature, arguments), _TILE_BITS // signature.args[0].dtype.bitwidth
        width, n_rows = builder.extract_value(arrays[2].shape, 0), arrays[1].nitems
        index, is_plain = width.type, not distance and signature.args[-1] == types.none
        with _spans(builder, index(0), width, _CHUNK) as chunk:
            done = index(0)
            for height in (_PLAIN_TILE_HEIGHT,) * is_plain + (TILE_HEIGHT, 2, 1):
                tiled = builder.sub(n_rows, builder.urem(builder.sub(n_rows, done), index(height)))
                with cgutils.for_range_slice(builder, done, tiled, index(height)) as (top, _):
                    positions = [builder.add(top, index(r)) for r in range(height)]
                    numbers = [builder.sext(builder.load(builder.gep(arrays[1].data, [r])), index) for r in positions]
                    with (
                        _spans(builder, *chunk, RUN) as (start, stop),
                        cgutils.for_range_slice(builder, index(0), index(PANEL), index(lanes)) as (first, _),
                    ):
                        features = start, builder.select(builder.icmp_signed("<", first, arguments[3]), stop, start)
                        tile(builder, arrays, positions, numbers, features, first, lanes)
                done = tiled

    @intrinsic
    def compare(_: Any, values: Any, rows: Any, panel: Any, n_lanes: Any, out: Any, nonzeros: Any) -> Any:
        return types.void(values, rows, panel, types.int64, out, nonzeros), generate

    return compare


squared_distances, inner_products = _comparison(distance=True), _comparison(distance=False)


@intrinsic
def transpose_square(_: Any, values: Any, rows: Any, panel: Any, lane: Any, feature: Any) -> Any:
    """panel[feature + f, lane + r] = values[rows[lane + r], feature + f] for r and f below SQUARE.

    Lanes past the last row repeat it. Interleaving the two halves log2(SQUARE) times is a transposition.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, rows, panel = _arrays(context, builder, signature, arguments)
        lane, feature = arguments[3:]
        vector, index = ir.VectorType(values.data.type.pointee, SQUARE), lane.type
        width, last, lines = builder.extract_value(values.shape, 1), builder.sub(rows.nitems, index(1)), []
        for r in range(SQUARE):
            position = builder.add(lane, index(r))
            position = builder.select(builder.icmp_signed("<", position, last), position, last)
            row = builder.sext(builder.load(builder.gep(rows.data, [position])), index)
            address = builder.gep(values.data, [builder.add(builder.mul(row, width), feature)])
            lines.append(builder.load(builder.bitcast(address, vector.as_pointer()), align=1))
        half, mask = SQUARE // 2, ir.VectorType(cgutils.int32_t, SQUARE)
        zips = [mask([first + t // 2 + t % 2 * SQUARE for t in range(SQUARE)]) for first in (0, half)]
        for _ in range(SQUARE.bit_length() - 1):
            lines = [builder.shuffle_vector(lines[r], lines[r + half], order) for r in range(half) for order in zips]
        for f, line in enumerate(lines):
            offset = builder.add(builder.mul(builder.add(feature, index(f)), index(PANEL)), lane)
            builder.store(line, builder.bitcast(builder.gep(panel.data, [offset]), vector.as_pointer()), align=1)

    return types.void(values, rows, panel, types.int64, types.int64), generate


@intrinsic
def copy_lanes(_: Any, source: Any, destination: Any) -> Any:
    """destination[:64] = source[:64]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        zero, arrays = cgutils.intp_t(0), _arrays(context, builder, signature, arguments)
        source, destination = (_lanes_at(builder, array, zero, zero, PANEL) for array in arrays)
        builder.store(builder.load(source, align=1), destination, align=1)

    return types.void(source, destination), generate


@intrinsic
def distances_from_products(_: Any, line: Any, norm: Any, norms: Any) -> Any:
    """line[t] = max(norm + norms[t] - 2 line[t], 0) for t below 64. NaN stays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        zero, arrays = cgutils.intp_t(0), _arrays(context, builder, signature, arguments)
        line, norms = (_lanes_at(builder, array, zero, zero, PANEL) for array in arrays)
        total = builder.fadd(broadcast(builder, arguments[1], PANEL), builder.load(norms, align=1))
        distances, zeros = _fma(builder, builder.load(line, align=1), total.type([-2] * PANEL), total), total.type(None)
        builder.store(builder.select(builder.fcmp_ordered("<", distances, zeros), zeros, distances), line, align=1)

    return types.void(line, line.dtype, norms), generate


@intrinsic
def add_rows(_: Any, total: Any, matrix: Any, rows: Any, weights: Any) -> Any:
    """total[:64] += sum of weights[e] * matrix[rows[e]], for an (n, 64) matrix, in the precision of `total`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        total, matrix, rows, weights = _arrays(context, builder, signature, arguments)
        lanes = PANEL if _TILE_BITS > 512 else PANEL // 2
        count = rows.nitems
        for first in map(count.type, range(0, PANEL, lanes)):
            destination = _lanes_at(builder, total, count.type(0), first, lanes)
            sums = cgutils.alloca_once_value(builder, builder.load(destination, align=1))
            with cgutils.for_range(builder, count) as loop:
                row = builder.sext(builder.load(builder.gep(rows.data, [loop.index])), count.type)
                term = builder.load(_lanes_at(builder, matrix, row, first, lanes), align=1)
                weight = broadcast(builder, builder.load(builder.gep(weights.data, [loop.index])), lanes)
                builder.store(_fma(builder, builder.fpext(term, weight.type), weight, builder.load(sums)), sums)
            builder.store(builder.load(sums), destination, align=1)

    return types.void(total, matrix, rows, weights), generate


def _power_of_two_series(degree: int) -> list[float]:
    """The coefficients of a polynomial for 2^r on [-1/2, 1/2] that is exact at 0, from the constant up.

    It is a longer Taylor series of (2^r - 1) / r, economised: its highest Chebyshev terms are dropped.
    """
    taylor = Polynomial([math.log(2) ** power / math.factorial(power) for power in range(1, degree + 4)])
    for power in range(degree + 2, degree - 1, -1):
        chebyshev = Chebyshev.basis(power, [-0.5, 0.5]).convert(kind=Polynomial)
        taylor = (taylor - chebyshev * (taylor.coef[power] / chebyshev.coef[power])).truncate(power)
    return [1.0, *map(float, taylor.coef)]


@intrinsic
def exp_negative(_: Any, value: Any, rate: Any) -> Any:
    """exp(-rate value) for a product >= 0, to the last bit or two of `rate`. Unlike the C library's, it vectorises.

    It is 2^k 2^r with |r| <= 1/2, where a polynomial serves. Adding `rounder` leaves k in the low bits of the sum, from
    where it is shifted into the exponent. Results that could become denormal are zero.
    """
    mantissa, degree, cutoff = (23, 6, 72) if value.bitwidth == 32 else (52, 11, 433)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, real, integer = arguments[0], arguments[0].type, ir.IntType(value.bitwidth)
        factor, rounder = builder.fmul(arguments[1], real(-1 / math.log(2))), real(1.5 * 2**mantissa)
        rounded = _fma(builder, x, factor, rounder)
        minus_k = builder.fsub(rounder, rounded)
        r = _fma(builder, x, factor, minus_k)
        series, *lower = map(real, reversed(_power_of_two_series(degree)))
        for coefficient in lower:
            series = _fma(builder, series, r, coefficient)
        exponent = builder.shl(builder.bitcast(rounded, integer), integer(mantissa))
        result = builder.bitcast(builder.add(builder.bitcast(series, integer), exponent), real)
        return builder.select(builder.fcmp_ordered("<", minus_k, real(cutoff)), result, real(0))

    return value(value, value), generate


@intrinsic
def argmax_key(_: Any, value: Any, position: Any) -> Any:
    """An integer that orders as the float `value` does, with `position` in its low bits.

    The maximum of these is an arg-max that vectorises; it confuses only values that agree to 9 bits or more.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = ir.IntType(value.bitwidth)
        bits = builder.bitcast(arguments[0], integer)
        flip = builder.lshr(builder.ashr(bits, integer(value.bitwidth - 1)), integer(1))
        high = builder.and_(builder.xor(bits, flip), integer(-POSITION_LIMIT))
        return builder.or_(high, builder.trunc(arguments[1], integer))

    return types.Integer.from_bitwidth(value.bitwidth)(value, types.int64), generate
