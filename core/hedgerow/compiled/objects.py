"""Python's objects inside a kernel that holds the GIL, to which an object is its address, `id(object)`.

Numba's own conversions of arguments and results take longer than one row takes through a hundred trees. The fields
that are read directly here are those that the C interfaces of CPython and of NumPy 2 declare, and they are read only
if known objects have them where they are expected.
"""

import ctypes
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core import cgutils, types
from numba.extending import NativeValue, box, intrinsic, models, register_model, unbox

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.bits import bits_float
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.matrix import NO_VIEW, View, float64_cells
from hedgerow.compiled.pointers import Pointer, local_words

_HEADER = object.__basicsize__ // 8  # words, of which the last is the object's type
_DATA, _N_DIMENSIONS, _SHAPE, _STEPS, _BASE, _DTYPE = range(_HEADER, _HEADER + 6)  # the words of an array
_DTYPE_CODES = _HEADER + 1  # a word whose second and third bytes are a dtype's `char` and `byteorder`
_NATIVE_FLOAT32, _NATIVE_FLOAT64 = (int.from_bytes(codes, "little") for codes in (b"f=", b"d="))
_EXPLICIT_ORDER = (ord("=") ^ ord("<")) << 8  # an unpickled dtype may name the native order
_FLOAT64_NUMBER = np.dtype(np.float64).num


def _has_expected_layout() -> bool:
    """Whether every field that compiled code reads holds what Python says. No address is followed until it is known."""

    def field(owner: object, word: int, kind: Any = ctypes.c_ssize_t) -> Any:
        return kind.from_address(id(owner) + 8 * word).value

    array = np.empty((3, 10), np.float32)[:, ::2]
    found = [field(array, word) for word in (_HEADER - 1, _DATA, _BASE, _DTYPE)]
    return (
        found == [id(np.ndarray), array.ctypes.data, id(array.base), id(array.dtype)]
        and field(array, _N_DIMENSIONS, ctypes.c_int32) == 2
        and tuple((ctypes.c_int64 * 2).from_address(field(array, _SHAPE))) == array.shape
        and tuple((ctypes.c_int64 * 2).from_address(field(array, _STEPS))) == array.strides
        and field(array.dtype, _DTYPE_CODES) >> 8 & 0xFFFF == _NATIVE_FLOAT32
        and field(0.1, _HEADER, ctypes.c_double) == field(np.float64(0.1), _HEADER, ctypes.c_double) == 0.1
    )


# Addresses differ between processes, so compiled code, which is cached, is given them as data. With another layout they
# are all -1, so that it knows no type, and leaves every object to Python.
_KNOWN_TYPES = np.ndarray, list, dict, str, type(None), bool, int, np.int64, float, np.float64
TYPES = np.where(_has_expected_layout(), list(map(id, _KNOWN_TYPES)), -1)
ARRAY, LIST, DICT, STR, NONE, BOOL, INT, INT64, FLOAT, FLOAT64 = range(len(TYPES))


class _Object(types.Opaque):  # type: ignore[misc]
    """As an argument it is a borrowed reference. As a result it is a new one, or None for the address zero."""


def _box_object(kind: _Object, address: Any, context: Any) -> Any:
    result = cgutils.alloca_once_value(context.builder, address)
    with context.builder.if_then(cgutils.is_null(context.builder, address)):
        context.builder.store(context.pyapi.make_none(), result)
    return context.builder.load(result)


_OBJECT = _Object("Object")
register_model(_Object)(models.OpaqueModel)
unbox(_Object)(lambda kind, given, context: NativeValue(given))
box(_Object)(_box_object)
ANY_OBJECT = SimpleNamespace(_numba_type_=_OBJECT)  # for `entry_point`


def _interpreter_function(name: str, result: Any, n_words: int) -> Any:
    return types.ExternalFunction(name, result(*[types.intp] * n_words))


tuple_item = _interpreter_function("PyTuple_GetItem", types.intp, 2)
list_size = _interpreter_function("PyList_Size", types.intp, 1)
list_item = _interpreter_function("PyList_GetItem", types.intp, 2)
dict_item = _interpreter_function("PyDict_GetItemWithError", types.intp, 2)  # 0 if there is none
as_float = _interpreter_function("PyFloat_AsDouble", types.float64, 1)
integer_as_float = _interpreter_function("PyLong_AsDouble", types.float64, 1)  # which makes no float object
error_raised = _interpreter_function("PyErr_Occurred", types.intp, 0)
clear_error = _interpreter_function("PyErr_Clear", types.void, 0)
_new_array = _interpreter_function("numba_ndarray_new", types.intp, 6)

if TYPE_CHECKING:

    def address_of_object(argument: object) -> int: ...
    def as_result(address: int) -> Any: ...
    def _words_at(address: int, count: int) -> Array: ...
    def _address_of_words(words: Array) -> int: ...

else:

    @intrinsic
    def address_of_object(typing_context, argument):
        return types.intp(_OBJECT), lambda context, builder, _, args: builder.ptrtoint(args[0], cgutils.intp_t)

    @intrinsic
    def as_result(typing_context, address):
        return _OBJECT(types.intp), lambda context, builder, _, args: builder.inttoptr(args[0], cgutils.voidptr_t)

    @intrinsic
    def _words_at(typing_context, address, count):
        def generate(context, builder, signature, args):
            return cgutils.make_anonymous_struct(builder, [builder.inttoptr(args[0], cgutils.voidptr_t), args[1]])

        return Pointer(types.int64)(types.intp, types.intp), generate

    @intrinsic
    def _address_of_words(typing_context, words):
        def generate(context, builder, signature, args):
            return builder.ptrtoint(builder.extract_value(args[0], 0), cgutils.intp_t)

        return types.intp(words), generate


@subroutine(inline=True)
def _word_of(address: int, place: int) -> int:
    return int(_words_at(address, place + 1)[place])


@subroutine(inline=True)
def type_of(address: int) -> int:
    return _word_of(address, _HEADER - 1)


@subroutine(inline=True)
def float_value(address: int) -> float:
    """Of a `float` or a `np.float64`."""
    return bits_float(_word_of(address, _HEADER))


@subroutine(inline=True)
def view_of(array: int) -> View:
    """An `np.ndarray` as a matrix, or `NO_VIEW` unless it has two dimensions and is float32 or float64."""
    codes = (_word_of(_word_of(array, _DTYPE), _DTYPE_CODES) >> 8) & 0xFFFF
    is_single = codes in (_NATIVE_FLOAT32, _NATIVE_FLOAT32 ^ _EXPLICIT_ORDER)
    is_double = codes in (_NATIVE_FLOAT64, _NATIVE_FLOAT64 ^ _EXPLICIT_ORDER)
    if np.int32(_word_of(array, _N_DIMENSIONS)) != 2 or not (is_single or is_double):
        return NO_VIEW
    shape, steps = _words_at(_word_of(array, _SHAPE), 2), _words_at(_word_of(array, _STEPS), 2)
    return View(_word_of(array, _DATA), shape[0], shape[1], steps[0], steps[1], 4 if is_single else 8)


@subroutine(inline=True)
def new_row(width: int, n_dimensions: int) -> int:
    """A new reference to an uninitialised float64 array of the shape (1, width) or (width,). 0 if memory is short."""
    layout = local_words(4)
    layout[0], layout[1], layout[2], layout[3] = 1, width, 8 * width, 8
    shape = _address_of_words(layout) + 8 * (2 - n_dimensions)
    array: int = _new_array(n_dimensions, shape, shape + 16, 0, _FLOAT64_NUMBER, 8)
    if not array:
        clear_error()
    return array


@subroutine(inline=True)
def row_at(words: Array, width: int) -> View:
    """Some words as a matrix of one float64 row."""
    return View(_address_of_words(words), 1, width, 8 * width, 8, 8)


@subroutine(inline=True)
def cells_of(array: int, width: int) -> Floats:
    """The cells of a `new_row`."""
    return float64_cells(View(_word_of(array, _DATA), 1, width, 8 * width, 8, 8))
