"""Arrays whose items take only the bits that they need. Compiled code reads a pinned one as it does a pointer."""

import operator
from typing import Any, NamedTuple

import numpy as np
from numba.core import types
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import Fields, refer, word_at
from hedgerow.storage.palette import palette_of

_WORD_BITS = 64


class BitIntegers(NamedTuple):
    """Item i is `least` plus the `n_bits` bits from bit i * n_bits on. The last word of `content` is spare."""

    content: Array  # bytes
    n_bits: int
    mask: int
    least: int


class BitFloats(NamedTuple):
    """Item i is `values[positions[i]]`, or without a palette `values[i]`."""

    values: Floats
    positions: BitIntegers
    has_palette: bool


def bit_integers(items: Array) -> BitIntegers:
    """Of items that fit an int32."""
    least, greatest = (int(items.min()), int(items.max())) if len(items) else (0, 0)
    n_bits = (greatest - least).bit_length()
    words = np.zeros(len(items) * n_bits // _WORD_BITS + 2, np.uint64)
    _write_bits(np.subtract(items, least, dtype=np.int32).view(np.uint32), n_bits, words)
    return BitIntegers(words.view(np.uint8), n_bits, (1 << n_bits) - 1, least)


def bit_floats(items: Floats) -> BitFloats:
    """With a palette if that takes less room, and gives back every bit: a palette has only one of the two zeros."""
    if palette := palette_of(items, len(items) // 2 + 1):
        values, positions = palette[0], bit_integers(palette[1])
        if values.nbytes + positions.content.nbytes < items.nbytes and values[palette[1]].tobytes() == items.tobytes():
            return BitFloats(values, positions, True)
    return BitFloats(items, bit_integers(np.empty(0, np.int32)), False)


def plain_items(array: BitIntegers | BitFloats, first: int, end: int) -> Array:
    """`array[first:end]`, as int32 or float64."""
    if isinstance(array, BitFloats):
        return array.values[plain_items(array.positions, first, end) if array.has_palette else slice(first, end)]
    items = np.empty(end - first, np.int32)
    _read_bits(array, first, items)
    return items


@kernel()
def _write_bits(items: Array, n_bits: int, words: Array) -> None:
    for position in range(len(items)):
        word, shift = divmod(position * n_bits, _WORD_BITS)
        words[word] |= np.uint64(items[position]) << np.uint64(shift)
        words[word + 1] |= np.uint64(items[position]) >> np.uint64(1) >> np.uint64(_WORD_BITS - 1 - shift)


@kernel()
def _read_bits(array: BitIntegers, first: int, items: Array) -> None:
    for position in range(len(items)):
        items[position] = _integer_at(refer(array), first + position)


@subroutine(inline=True)
def _integer_at(array: BitIntegers, index: int) -> int:
    bit = index * array.n_bits
    return ((word_at(array.content, bit >> 3) >> (bit & 7)) & array.mask) + array.least


@subroutine(inline=True)
def _float_at(array: BitFloats, index: int) -> float:
    return float(array.values[_integer_at(array.positions, index) if array.has_palette else index])


_READERS = {BitIntegers._fields: (_integer_at, types.int64), BitFloats._fields: (_float_at, types.float64)}


class _GetBitItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, kws: Any) -> Any:
        found = _READERS.get(tuple(args[0].members)) if isinstance(args[0], Fields) else None
        return found and found[1](args[0], types.int64)


def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    reader = types.Dispatcher(_READERS[tuple(signature.args[0].members)][0])
    call = context.typing_context.resolve_function_type(reader, signature.args, {})
    return context.get_function(reader, call)(builder, args)


infer_global(operator.getitem)(_GetBitItem)
lower_builtin(operator.getitem, Fields, types.int64)(_get_item)
