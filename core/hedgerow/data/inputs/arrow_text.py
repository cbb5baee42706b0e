"""A column of Arrow's strings as codes, where few are distinct. Arrow's own encoder takes several times as long."""

from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.arrays import Array
from hedgerow.compiled.bits import low_bits, select
from hedgerow.compiled.hashing import first_slot
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import keep_alive, refer, word_at
from hedgerow.data.table import Text

_SLOT_BITS, _MOST_DISTINCT = 12, 1024
_LARGE_STRING = pa.large_string()
_WORD = 8  # bytes
_STRING = np.dtype([(name, np.int64) for name in ("head", "tail", "start", "length")])


def arrow_text(chunked: Any) -> Text | None:
    """The text of a chunked array, in order of appearance. None if it is empty, varied or not of `large_string`."""
    if not len(chunked) or chunked.type != _LARGE_STRING:
        return None
    strings = chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
    _, offsets, content = strings.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(strings) + 1, _WORD * strings.offset)
    text = b"".join([content[offsets[0] : offsets[-1]], bytes(_WORD)])
    codes = np.zeros(len(strings), np.int32)
    if strings.null_count:
        codes -= strings.is_null().to_numpy(zero_copy_only=False)
    distinct = np.empty(_MOST_DISTINCT, _STRING)
    n_distinct = _number_strings(np.frombuffer(text, np.uint8), offsets - offsets[0], distinct, codes)
    if n_distinct < 0:
        return None
    found = distinct[:n_distinct].tolist()
    return Text(codes, [text[start : start + length].decode() for _, _, start, length in found])


@kernel()
def _number_strings(padded: Array, offsets: Array, distinct: Array, codes: Array) -> int:
    """Write the code of each row whose code is not -1. Returns how many strings are distinct, or -1 if too many are.

    `padded` ends with a spare word. The first and last words of a string and its length identify one of up to 16 bytes.
    """
    text, starts, known, n_distinct = refer(padded), refer(offsets), refer(distinct), 0
    table = np.full(1 << _SLOT_BITS, -1, np.int16)
    slots = refer(table)
    for row in range(len(codes)):
        if codes[row] < 0:
            continue
        start, length = starts[row], starts[row + 1] - starts[row]
        own_bits = select(length > 0, low_bits(8 * max(length, 1)), 0)
        head, tail = word_at(text, start) & own_bits, word_at(text, start + max(length - _WORD, 0)) & own_bits
        mixed = head * 31 + tail + length
        for byte in range(start + _WORD, start + length - _WORD, _WORD):
            mixed = mixed * 31 + word_at(text, byte)
        slot = first_slot(mixed, _SLOT_BITS)
        while slots[slot] >= 0:
            other = known[slots[slot]]
            has_same_ends = ((other.head ^ head) | (other.tail ^ tail) | (other.length ^ length)) == 0
            if has_same_ends and _has_same_middle(text, start, other.start, length):
                break
            slot = (slot + 1) & ((1 << _SLOT_BITS) - 1)
        if slots[slot] < 0:
            if n_distinct == len(distinct):
                return -1
            new, slots[slot], n_distinct = known[n_distinct], n_distinct, n_distinct + 1
            new.head, new.tail, new.start, new.length = head, tail, start, length
        codes[row] = slots[slot]
    keep_alive(table)
    return n_distinct


@subroutine(inline=True)
def _has_same_middle(text: Array, start: int, other_start: int, length: int) -> bool:
    byte = _WORD
    while byte < length - _WORD and word_at(text, start + byte) == word_at(text, other_start + byte):
        byte += _WORD
    return byte >= length - _WORD
