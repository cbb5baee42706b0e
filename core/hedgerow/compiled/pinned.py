"""A named tuple of arrays and numbers, laid out once for compiled code.

Numba inspects and unpacks every array of an argument on every call, which for a grower's fifty takes longer than a
small tree does. A kernel that is handed a pinned reference receives the word that `pointers.refer` would have made.
"""

import struct
from typing import Any, Generic, TypeVar

import numba
import numpy as np
from numba.extending import NativeValue, typeof_impl, unbox

from hedgerow.compiled.pointers import Fields, reference_type

Contents = TypeVar("Contents", bound=tuple[Any, ...])

_NUMBER_CODES = {bool: "?", int: "q", float: "d"}
_types_by_layout: dict[Any, Fields] = {}


class _Reference(int):
    """An address that keeps alive all that it points at."""

    _numba_type_: Fields
    owned: object


class Pinned(Generic[Contents]):
    """`contents`, and a C struct of (address, size) for its arrays and the values of its numbers."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        nested: list[Any] = []
        codes, words, layout = "", [], [type(contents)]
        for member in contents:
            if isinstance(member, np.ndarray):
                if not member.flags.c_contiguous:
                    raise ValueError("only C-contiguous arrays can be pinned")
                codes, kind = codes + "Pq", member.dtype
                words += [member.ctypes.data, member.size]
            elif isinstance(member, tuple):
                nested.append(Pinned(member).reference)
                codes, kind = codes + "P", nested[-1]._numba_type_
                words.append(nested[-1])
            else:
                codes, kind = codes + _NUMBER_CODES[type(member)], type(member)
                words.append(member)
            layout.append(kind)
        if (key := tuple(layout)) not in _types_by_layout:
            _types_by_layout[key] = reference_type(numba.typeof(contents))
        memory = np.frombuffer(struct.pack(codes, *words), np.uint8)
        reference: Any = _Reference(memory.ctypes.data)
        reference._numba_type_, reference.owned = _types_by_layout[key], (memory, contents, nested)
        self.reference: Contents = reference  # what to pass to a kernel, which reads it as it would `contents`

    def __reduce__(self) -> tuple[Any, ...]:
        return Pinned, (self.contents,)


def _unbox_address(kind: Fields, pinned: Any, context: Any) -> Any:
    return NativeValue(context.pyapi.long_as_voidptr(pinned))


unbox(Fields)(_unbox_address)
typeof_impl.register(_Reference)(lambda reference, context: reference._numba_type_)
