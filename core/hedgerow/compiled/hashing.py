"""Hash tables that number or count the distinct values of a column, in place of a sort."""

import numpy as np

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.compiled.bits import float_bits
from hedgerow.compiled.jit import kernel, subroutine

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
_HALF = np.uint64(32)


@subroutine(inline=True)
def number_values(column: Floats, n_rows: int, slots: Array, n_bits: int, values: Floats, numbers: Array) -> int:
    """Number the distinct values as they appear. Returns how many, or 0 once they fill an eighth of the table."""
    for slot in range(1 << n_bits):
        slots[slot] = -1
    n_distinct = row = 0
    while row < n_rows:
        value = column[row] + 0.0  # -0.0 + 0.0 is 0.0
        slot = first_slot(float_bits(value), n_bits)
        while slots[slot] >= 0 and float_bits(values[slots[slot]] + 0.0) != float_bits(value):
            slot = (slot + 1) & ((1 << n_bits) - 1)
        if slots[slot] < 0:
            if n_distinct >= 1 << n_bits >> 3:
                return 0
            slots[slot], values[n_distinct] = n_distinct, column[row]
            n_distinct += 1
        numbers[row] = slots[slot]
        # Nearly every value is in its first slot, bit for bit. A loop of their own takes those faster.
        row += 1
        while row < n_rows:
            number = slots[first_slot(float_bits(column[row]), n_bits)]
            if number < 0 or float_bits(values[number]) != float_bits(column[row]):
                break
            numbers[row] = number
            row += 1
    return n_distinct


@kernel()
def count_others_equal(words: Array) -> Integers:
    """For each uint64 word, how many of the others equal it."""
    n_bits = 1
    while 1 << n_bits < 4 * len(words):
        n_bits += 1
    known, counts = np.empty(1 << n_bits, np.uint64), np.zeros(1 << n_bits, np.int32)
    slots = np.empty(len(words), np.int64)
    for place in range(len(words)):
        slot = first_slot(words[place], n_bits)
        while counts[slot] > 0 and known[slot] != words[place]:
            slot = (slot + 1) & ((1 << n_bits) - 1)
        known[slot], slots[place] = words[place], slot
        counts[slot] += 1
    others = np.empty(len(words), np.int64)
    for place in range(len(words)):
        others[place] = counts[slots[place]] - 1
    return others


@subroutine(inline=True)
def first_slot(word: int, n_bits: int) -> int:
    """Where the search for a word starts in a table of 2**n_bits slots.

    The halves are swapped, since a round number differs from others only in its upper half.
    """
    bits = np.uint64(word)
    return int(np.int64(((bits >> _HALF | bits << _HALF) * _MULTIPLIER) >> np.uint64(64 - n_bits)))
