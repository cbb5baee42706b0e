"""The machine operations and small algorithms of compiled code, against NumPy and plain Python."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numba
import numpy as np
import pytest

from hedgerow.allocation import aligned, aligned_zeros
from hedgerow.compiled import bits, byte_masks, simd, sorting, spin_pool
from hedgerow.compiled.pinned import Pinned
from hedgerow.compiled.pointers import keep_alive, refer, skip
from hedgerow.compiled.random import random_word
from hedgerow.storage.palette import palette_of

compiled = numba.njit(nogil=True)


class Inner(NamedTuple):
    flag: bool
    values: np.ndarray
    last: bool


class Outer(NamedTuple):
    first: bool
    inner: Inner
    after: bool
    scale: float


@pytest.mark.parametrize("shape", [0, 5, (3, 7)])
def test_aligned_arrays_start_on_a_cache_line(shape):
    for array in (aligned(shape, np.float32), aligned_zeros(shape, np.float32)):
        assert array.shape == np.empty(shape).shape
        assert array.size == 0 or array.ctypes.data % 64 == 0
    assert not aligned_zeros(shape).any()


def test_an_array_that_is_kept_alive_is_not_reused():
    @compiled
    def read_after_allocating(size):
        owner = np.full(size, 1)
        pointer = refer(owner)
        other = np.full(size, 2)
        seen = pointer[size - 1] + other[0]
        keep_alive(owner)
        return seen

    assert read_after_allocating(50) == 3


def test_a_pinned_tuple_reads_as_the_tuple_does():
    @compiled
    def read(outer):
        inner = outer.inner
        return (
            outer.first,
            inner.flag,
            skip(inner.values, 1)[1] * outer.scale,
            len(inner.values),
            inner.last,
            outer.after,
        )

    outer = Outer(True, Inner(False, np.arange(4.0), True), False, 1.5)
    copy = pickle.loads(pickle.dumps(Pinned(outer)))
    expected = (True, False, 3.0, 4, True, False)
    assert read(copy.reference) == compiled(lambda given: read(refer(given)))(outer) == expected


def test_bit_operations_agree_with_python():
    @compiled
    def measure(word):
        return bits.popcount(word), bits.bit_length(word), bits.trailing_zeros(word), bits.low_bits(word)

    for word in (1, 6, 63, 64, 65, 1 << 40, (1 << 62) + 8):
        low = (1 << word) - 1 if word < 64 else -1
        assert measure(word) == (word.bit_count(), word.bit_length(), (word & -word).bit_length() - 1, low)


def test_quads_transpose_and_round_as_scalars_do():
    @compiled
    def transpose_and_divide(matrix, out):
        p = refer(matrix)
        columns = simd.transposed(
            simd.load_quad(p, 0), simd.load_quad(p, 4), simd.load_quad(p, 8), simd.load_quad(p, 12)
        )
        for row in range(4):
            simd.store_quad(refer(out), 4 * row, simd.lane_max(columns[row], simd.splat(0.0)) / simd.splat(3.0))

    matrix, out = np.random.default_rng(0).normal(size=(4, 4)), np.empty((4, 4))
    transpose_and_divide(matrix, out)
    np.testing.assert_array_equal(out, np.maximum(matrix.T, 0) / 3)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_octets_gather_and_take_a_number_as_every_lane(dtype):
    @compiled
    def summarise(items, indices):
        octet = 1.0 - simd.gather_octet(refer(items), refer(indices)) * 2
        return (
            simd.smallest_lane(octet),
            simd.largest_lane(octet),
            simd.lane_sum(octet),
            simd.lanes_at_least(octet, -255),
        )

    items, indices = np.arange(256).astype(dtype), np.random.default_rng(0).integers(256, size=8, dtype=np.int32)
    lanes = 1.0 - 2.0 * indices
    assert summarise(items, indices) == (lanes.min(), lanes.max(), lanes.sum(), (lanes >= -255) @ 2 ** np.arange(8))


def test_byte_masks_agree_with_numpy():
    @compiled
    def scan(codes, low, high):
        mask = byte_masks.bytes_between(refer(codes), 0, low, high)
        return mask, byte_masks.byte_range(refer(codes), 0, mask)

    codes = np.random.default_rng(0).integers(0, 256, 64, np.uint8)
    inside = (codes >= 40) & (codes <= 200)
    mask = np.packbits(inside, bitorder="little").view(np.int64)[0]
    assert scan(codes, 40, 200) == (mask, (codes[inside].min(), codes[inside].max()))


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_eight_items_are_partitioned_by_every_mask(dtype):
    partition = compiled(lambda items, mask: byte_masks.partition_eight(refer(items), 0, mask, 8, 31))
    for mask in range(256):
        items = np.arange(32).astype(dtype)
        partition(items, mask)
        front, back = ([item for item in range(8) if mask >> item & 1 == side] for side in (0, 1))
        assert (list(items[8 : 8 + len(front)]), list(items[::-1][: len(back)])) == (front, back)


def test_sorts_and_the_heap_agree_with_numpy():
    @compiled
    def orders(scores, out, words, buckets, priorities):
        size = len(scores)
        sorting.argsort(refer(scores), size, refer(out[0]))
        sorting.radix_argsort(refer(scores), size, refer(out[1]), refer(words[0]), refer(words[1]), refer(buckets))
        for item in range(size):
            sorting.heap_push(refer(priorities), refer(words), item, -scores[item], item)
        for position in range(size):
            out[2, position] = sorting.heap_pop(refer(priorities), refer(words), size - position)

    for size in (1, 32, 33, 1000):
        scores, out = np.random.default_rng(size).normal(size=size), np.empty((3, size), np.int64)
        orders(scores, out, np.empty((2, size), np.int64), np.empty(sorting.RADIX_BUCKETS, np.int64), np.empty(size))
        np.testing.assert_array_equal(out, [np.argsort(scores)] * 3)


def test_the_generator_is_splitmix64():
    draw, state = compiled(lambda state: random_word(refer(state))), np.zeros(1, np.uint64)
    assert [draw(state), draw(state)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_a_palette_restores_its_column_unless_the_values_are_too_many():
    column = np.random.default_rng(0).integers(0, 300, 5000) / 7
    values, positions = palette_of(column, 1 << 16)
    np.testing.assert_array_equal(values[positions], column)
    assert len(values) == len(set(column))
    assert palette_of(np.arange(70_000.0), 1 << 16) is None


@pytest.mark.parametrize("zeros", [(0.0, -0.0), (-0.0, 0.0)])
def test_a_palette_has_one_zero_and_one_nan_however_full_it_is(zeros):
    rng = np.random.default_rng(0)
    column = np.append(zeros, rng.choice([*zeros, np.nan, *rng.random(254)], 20_000))
    values, positions = palette_of(column, 256)
    np.testing.assert_array_equal(values[positions], column)
    assert len(values) == 256


def test_each_task_of_a_round_is_claimed_by_one_thread():
    @compiled
    def claim_all(pool, n_rounds, n_tasks):
        claimed = 0
        for round_ in range(1, n_rounds + 1):
            for task in range(n_tasks):
                claimed += spin_pool.claim(refer(pool), round_, task)
        return claimed

    pool = spin_pool.new_pool(8)
    with ThreadPoolExecutor(3) as threads:
        assert sum(threads.map(lambda _: claim_all(pool, 50_000, 8), range(3))) == 50_000 * 8
