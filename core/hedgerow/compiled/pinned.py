"""A named tuple of arrays and numbers, laid out once for compiled code.

Numba inspects and unpacks every array of an argument on every call, which for the grower's dozens takes longer than a
small tree does. A kernel that is handed a pinned reference receives the word that `pointers.refer` would have made.
"""

import struct
from typing import Any, Generic, TypeVar

import numba
import numpy as np
from numba.extending import NativeValue, typeof_impl, unbox
from numba.mviewbuf import memoryview_get_buffer  # an array's address, ten times as fast as by `ctypes`

from hedgerow.compiled.pointers import Fields, reference_type

Contents = TypeVar("Contents", bound=tuple[Any, ...])

_NUMBER_CODES = {bool: "?", int: "q", float: "d"}
_types_by_layout: dict[Any, Fields] = {}


class _OwningAddress(int):
    """An address that keeps alive all that it points at."""

    _numba_type_: Fields
    owned: object


class Pinned(Generic[Contents]):
    """`contents`, and a C struct of (address, size) for its arrays and the values of its numbers.

    If the arrays hold the addresses of objects, `owner` is what keeps those alive.
    """

    def __init__(self, contents: Contents, owner: object = None) -> None:
        self.contents = contents
        words: list[Any] = []
        kinds: list[Any] = []
        codes = _flatten(contents, words, kinds)
        if (fields := _types_by_layout.get(layout := tuple(kinds))) is None:
            fields = _types_by_layout[layout] = reference_type(numba.typeof(contents))
        memory = np.frombuffer(struct.pack(codes, *words), np.uint8)
        reference: Any = _OwningAddress(memoryview_get_buffer(memory, True))
        reference._numba_type_, reference.owned = fields, (memory, contents, owner)
        self.reference: Contents = reference  # what to pass to a kernel, which reads it as it would `contents`

    def __reduce__(self) -> tuple[Any, ...]:
        return Pinned, (self.contents,)


def _flatten(contents: tuple[Any, ...], words: list[Any], kinds: list[Any]) -> str:
    """Append the struct's values and their types. Returns its format for `struct.pack`, where "0q" aligns to a word."""
    codes = "0q"
    kinds.append(type(contents))
    for member in contents:
        if isinstance(member, np.ndarray):
            if not member.flags.c_contiguous:
                raise ValueError("only C-contiguous arrays can be pinned")
            codes += "Pq"
            words += memoryview_get_buffer(member, True), member.size
            kinds.append(member.dtype)
        elif isinstance(member, tuple):
            codes += _flatten(member, words, kinds)
        else:
            codes += _NUMBER_CODES[type(member)]
            words.append(member)
            kinds.append(type(member))
    return codes + "0q"


def _unbox_address(kind: Fields, pinned: Any, context: Any) -> Any:
    return NativeValue(context.pyapi.long_as_voidptr(pinned))


unbox(Fields)(_unbox_address)
typeof_impl.register(_OwningAddress)(lambda reference, context: reference._numba_type_)
