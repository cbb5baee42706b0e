"""Arrays and row groups as messages and bytes, and back. Decoding trusts nothing that it is sent."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from hedgerow.arrays import Array, Matrix
from hedgerow.csr import CSRArrays
from hedgerow.data.table import Table, Text, Values, codes_in_use, require_distinct, zoned
from hedgerow.data.values.dates import ZONED
from hedgerow.errors import InputError
from hedgerow.storage.narrowing import narrowest
from hedgerow_services.v1 import rows_pb2

_NUMBER_TYPES = ["bool", "float16", "float32", "float64"]
_NUMBER_TYPES += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_TIME_UNITS = ("W", "D", "h", "m", "s", "ms", "us", "ns")
_TIME_TYPES = [f"{kind}64[{unit}]" for kind in ("datetime", "timedelta") for unit in _TIME_UNITS]
_TIME_TYPES += ["datetime64[Y]", "datetime64[M]"]
_DTYPES = {name: np.dtype(name).newbyteorder("<") for name in _NUMBER_TYPES + _TIME_TYPES}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_FOR_FLOATS = ("uint8", "int16", "float32")  # NumPy converts float16 too slowly
_FEWEST_NARROWED_BYTES = 2**14  # for fewer, narrowing takes longer than sending
_LARGEST_DIMENSION = 2**31 - 1
_LENGTH_DELIMITED = 2  # protobuf's wire type for bytes and messages


@dataclass(frozen=True, slots=True)
class SparseRows:
    """A sparse matrix of numbers of any type, and the `columns` that go with its rows: the target, say."""

    arrays: CSRArrays
    width: int
    columns: Table = field(default_factory=lambda: Table({}))

    @classmethod
    def from_scipy(cls, matrix: Any) -> Self:
        csr = matrix.tocsr()
        if not csr.has_canonical_format:
            csr = csr.copy()
            csr.sum_duplicates()
        return cls(CSRArrays.of(csr), csr.shape[1])

    def to_csr(self) -> Matrix:
        """A writable copy, of float64."""
        indptr, indices, data = self.arrays
        return CSRArrays(indptr.copy(), indices.copy(), data.astype(np.float64)).to_scipy(self.width)

    def __len__(self) -> int:
        return len(self.arrays.indptr) - 1

    def take(self, rows: slice) -> "SparseRows":
        start, stop, _ = rows.indices(len(self))
        return SparseRows(self.arrays.take(start, stop), self.width, self.columns.take(rows))


Rows: TypeAlias = Table | SparseRows


def encode_rows(rows: Rows, *, narrow: bool = False) -> bytes:
    """With `narrow`, a table's columns of numbers are `narrowed`."""
    if narrow and isinstance(rows, Table):
        rows = Table({name: each if isinstance(each, Text) else narrowed(each) for name, each in rows.columns.items()})
    return _rows_message(rows).SerializeToString()


def decode_rows(content: bytes) -> Rows:
    """The rows that `encode_rows` wrote, as read-only arrays. Anything malformed raises `InputError`."""
    try:
        return read_rows(rows_pb2.RowGroup.FromString(content))
    except DecodeError as error:
        raise InputError("the bytes are not a row group") from error


def row_groups(
    rows: Rows, max_bytes: int, max_rows: int | None = None, *, narrow: bool = False
) -> Iterator[tuple[int, bytes]]:
    """Consecutive encoded groups, each with its number of rows. Only a group of one row can exceed `max_bytes`."""
    start, size = 0, max_bytes // _fixed_bytes_per_row(rows)
    while start < len(rows):
        size = max(1, min(size, len(rows) - start, max_rows or size))
        group = encode_rows(rows.take(slice(start, start + size)), narrow=narrow)
        if len(group) <= max_bytes or size == 1:
            yield size, group
            start += size
        size = int(0.9 * size * max_bytes / max(len(group), 1))


def _fixed_bytes_per_row(rows: Rows) -> int:
    """A first guess at a row's size, which leaves out its text."""
    if isinstance(rows, SparseRows):
        return 16 + 12 * len(rows.arrays.data) // max(len(rows), 1)
    return 1 + sum(4 if isinstance(values, Text) else values.itemsize for values in rows.columns.values())


@lru_cache(1024)
def field_prefix(field_number: int, size: int) -> bytes:
    """What precedes `size` bytes of content in a field of a message.

    A message is its fields, joined in any order. Joining them by hand copies an array once; protobuf would copy it
    four times.
    """
    return _varint(field_number << 3 | _LENGTH_DELIMITED) + _varint(size)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


@lru_cache(1024)
def array_prefix(field_number: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """What precedes the data of a C-ordered, `sendable` array in a field of type `Array`."""
    size = math.prod(shape) * dtype.itemsize
    description = rows_pb2.Array(dtype=_DTYPE_NAMES[dtype], shape=shape).SerializeToString()
    description += field_prefix(rows_pb2.Array.DATA_FIELD_NUMBER, size)
    return field_prefix(field_number, len(description) + size) + description


def sendable(array: Array) -> Array:
    """The array in a type that has a name on the wire."""
    if array.dtype in _DTYPE_NAMES:
        return array
    kind = array.dtype.kind
    return array.astype(f"<{kind}8[us]" if kind in "mM" else _DTYPES.get(array.dtype.name, "<f8"))


def narrowed(array: Array) -> Array:
    """The same numbers in a narrower type, if one holds them all exactly and there are enough to gain by it."""
    return array if array.nbytes < _FEWEST_NARROWED_BYTES else narrowest(array, _FOR_FLOATS)


def fill_array(message: rows_pb2.Array, array: Array) -> None:
    """Write into a field of a larger message, which saves copying the data there afterwards."""
    array = sendable(array)
    message.dtype = _DTYPE_NAMES[array.dtype]
    message.shape.extend(array.shape)
    message.data = array.tobytes()


def read_array(message: rows_pb2.Array, what: str, ndim: int | None = None, kinds: str = "biufM") -> Array:
    """A read-only array of one of NumPy's `kinds` of type."""
    dtype = _DTYPES.get(message.dtype)
    if dtype is None or dtype.kind not in kinds:
        allowed = ", ".join(name for name, known in _DTYPES.items() if known.kind in kinds)
        raise InputError(f"the dtype of {what} must be one of {allowed}")
    shape = message.shape[:]
    if ndim is not None and len(shape) != ndim:
        raise InputError(f"the shape of {what} must have {ndim} dimension(s), not {len(shape)}")
    return from_buffer(message.data, dtype, shape, what)


def from_buffer(data: bytes, dtype: np.dtype[Any], shape: list[int], what: str) -> Array:
    """A view of `data`, once it is known to hold exactly an array of this type and shape."""
    if math.prod(shape) * dtype.itemsize != len(data) or not (data or _is_plausible(shape)):
        raise InputError(f"{what} has {len(data)} bytes, which is not the size of {dtype.name} in the shape {shape}")
    if dtype.kind == "b":
        return np.ndarray(shape, np.uint8, data).astype(bool)
    return np.ndarray(shape, dtype, data)


def _is_plausible(shape: list[int]) -> bool:
    return all(0 <= length <= _LARGEST_DIMENSION for length in shape)


def _rows_message(rows: Rows) -> rows_pb2.RowGroup:
    message = rows_pb2.RowGroup()
    if isinstance(rows, SparseRows):
        message.sparse.width = rows.width
        for part, array in zip(("indptr", "indices", "values"), rows.arrays, strict=True):
            fill_array(getattr(message.sparse, part), array)
        rows = rows.columns
    for name, values in rows.columns.items():
        try:
            _fill_column(message.columns.add(name=name), values)
        except UnicodeEncodeError as error:
            raise InputError(f"column {name!r} holds text that is not valid Unicode") from error
    return message


def _fill_column(message: rows_pb2.Column, values: Values) -> None:
    if not isinstance(values, Text):
        if values.dtype == ZONED:
            fill_array(message.offsets, values["offset"])
            values = values["instant"]
        fill_array(message.values, values)
        return
    # A slice of a column shares the whole column's texts. Send only those that these rows use.
    used, codes = codes_in_use(values.codes, len(values.values))
    fill_array(message.values, codes.astype(np.min_scalar_type(-1 - len(used))))
    message.texts.extend([values.values[code] for code in used.tolist()])
    message.is_text, message.declared = True, values.declared


def read_rows(message: rows_pb2.RowGroup) -> Rows:
    require_distinct(column.name for column in message.columns)
    table = Table({column.name: _read_column(column) for column in message.columns})
    if not message.HasField("sparse"):
        return table
    rows = _read_sparse(message.sparse, table)
    if table.columns and len(table) != len(rows):
        raise InputError(f"there are {len(rows)} sparse rows, but the columns that go with them have {len(table)}")
    return rows


def _read_column(message: rows_pb2.Column) -> Values:
    what = f"column {message.name!r}"
    if message.HasField("offsets"):
        instants = read_array(message.values, what, 1, "M")
        offsets = read_array(message.offsets, f"the offsets of {what}", 1, "m")
        if len(offsets) != len(instants):
            raise InputError(f"{what} has {len(instants)} timestamps but {len(offsets)} offsets")
        return zoned(instants, offsets)
    if not message.is_text:
        return read_array(message.values, what, 1, "biufmM")
    codes, texts = read_array(message.values, what, 1, "i"), message.texts[:]
    if len(codes) and not -1 <= codes.min() <= codes.max() < len(texts):
        raise InputError(f"{what} has a code that is neither -1 nor a position in its texts")
    if len(set(texts)) != len(texts):
        raise InputError(f"the texts of {what} are not distinct")
    return Text(codes.astype(np.int32), texts, message.declared)


def _read_sparse(message: rows_pb2.SparseMatrix, columns: Table) -> SparseRows:
    indptr = read_array(message.indptr, "the sparse indptr", 1, "iu").astype(np.int64)
    indices = read_array(message.indices, "the sparse indices", 1, "iu").astype(np.int64)
    values = read_array(message.values, "the sparse values", 1, "biuf")
    if not 0 < message.width <= _LARGEST_DIMENSION:
        raise InputError(f"the sparse width must be from 1 to {_LARGEST_DIMENSION}")
    if len(indices) != len(values):
        raise InputError(f"there are {len(indices)} sparse indices but {len(values)} values")
    if not len(indptr) or indptr[0] != 0 or indptr[-1] != len(values) or (indptr[1:] < indptr[:-1]).any():
        raise InputError("the sparse indptr must rise from 0 to the number of values")
    if len(indices) and not 0 <= indices.min() <= indices.max() < message.width:
        raise InputError(f"a sparse index is outside the width of {message.width}")
    in_order = np.ones(len(indices) + 1, bool)
    in_order[1:-1] = indices[1:] > indices[:-1]
    in_order[indptr] = True  # the first entry of a row follows nothing
    if not in_order.all():
        raise InputError("the sparse indices must rise within each row")
    return SparseRows(CSRArrays(indptr, indices.astype(np.int32), values), message.width, columns)
