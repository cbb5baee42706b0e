"""The frames and series of pandas, Polars and Arrow, read with no Python for each cell.

pandas and Polars are asked directly for the usual types of column. Narwhals reads every other type and library, at a
fixed cost for each column that would exceed the time of a whole prediction.

Two of pandas's private attributes are read, since its public ways take four to fifteen times as long. `_mgr` only says
which public way is the quickest, and `_iter_column_arrays` is trusted once it has listed a known frame rightly.
"""

import sys
from functools import cache
from typing import Any

import numpy as np

from hedgerow.arrays import Array
from hedgerow.data.table import Text, Values, codes_in_use, zoned
from hedgerow.data.values.cells import as_text

_POLARS_TEXT_TYPES = "String", "Categorical", "Enum"


def _is_instance(source: object, library: str, class_name: str) -> bool:
    """Without importing the library, which may not be installed."""
    return isinstance(source, getattr(sys.modules.get(library), class_name, ()))


def is_frame_of_rows(source: Any) -> bool:
    """Whether this is a pandas or Polars frame of several rows."""
    is_frame = _is_instance(source, "pandas", "DataFrame") or _is_instance(source, "polars", "DataFrame")
    return is_frame and len(source) > 1


def holds_text(native: Any) -> bool:
    """Whether a column of such a frame has a type of strings or of categories."""
    if _is_instance(native, "polars", "Series"):
        return isinstance(native.dtype, tuple(getattr(sys.modules["polars"], name) for name in _POLARS_TEXT_TYPES))
    return bool(native.dtype.type is str or native.dtype.name == "category")


def frame_columns(source: Any) -> list[tuple[object, Any]] | None:
    """The name and cells of each column of a data frame; None for anything else."""
    if _is_instance(source, "pandas", "DataFrame"):
        return list(zip(_listed(source.columns), _pandas_arrays(source), strict=True))
    if _is_instance(source, "polars", "DataFrame"):
        return list(zip(source.columns, source.get_columns(), strict=True))
    import narwhals as nw

    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return None
    return [(series.name, series.to_native()) for series in frame.iter_columns()]


def _pandas_arrays(frame: Any) -> list[Any]:
    """Each column's NumPy or extension array, without making a series of it."""
    if _lists_arrays_in_order():
        return list(frame._iter_column_arrays())
    return [series.array for _, series in frame.items()]


@cache
def _lists_arrays_in_order() -> bool:
    """Of a frame in which columns of one type, which pandas keeps together, lie apart."""
    columns = {"c": [0.5, 1.5], "a": [2, 3], "b": [4.5, 5.5]}
    listing = getattr(sys.modules["pandas"].DataFrame(columns), "_iter_column_arrays", tuple)
    return [list(array) for array in listing()] == list(columns.values())


def frame_matrix(source: Any, names: list[str]) -> Array | None:
    """The cells of a pandas frame that has exactly these columns, and keeps them as one array of numbers; else None."""
    blocks = getattr(source, "_mgr", None) if _is_instance(source, "pandas", "DataFrame") else None
    is_one_array = getattr(blocks, "is_single_block", False) and not getattr(blocks, "any_extension_types", True)
    if not is_one_array or _listed(source.columns) != names:
        return None
    cells: Array = source.to_numpy()
    return cells if cells.dtype.kind in "fiu" else None


def frame_row(source: Any) -> dict[str, Any] | None:
    """The cells of a pandas or Polars frame of one row, by name. None for anything else."""
    if _is_instance(source, "polars", "DataFrame") and len(source) == 1:
        return dict(source.row(0, named=True))
    if not (_is_instance(source, "pandas", "DataFrame") and len(source) == 1):
        return None
    names = _listed(source.columns)
    cells = [array.item() if type(array) is np.ndarray else array[0] for array in _pandas_arrays(source)]
    row = dict(zip(names, cells, strict=True))
    return row if len(row) == len(names) and set(map(type, names)) == {str} else None


def series_values(native: Any) -> Values:
    """A column of any library as text or as an array, which may still hold Python objects."""
    if _is_instance(native, "polars", "Series"):
        return _from_polars(native)
    if _is_instance(native, "pandas", "Series"):
        return _from_pandas(native.array)
    if _is_instance(native, "pandas.api.extensions", "ExtensionArray"):
        return _from_pandas(native)
    return _through_narwhals(native)


def _from_pandas(array: Any) -> Values:
    dtype = array.dtype
    if dtype.name == "category":
        codes, categories = array.codes, dtype.categories
        if len(categories) > len(codes):
            used, codes = codes_in_use(codes, len(categories))
            categories = categories[used]
        return _text(codes, _listed(categories), declared=True)
    if _is_arrow_text(dtype) and "numba" in sys.modules:  # a client would lose more by importing it than it gained
        from hedgerow.data.inputs.arrow_text import arrow_text

        if (text := arrow_text(array.__arrow_array__())) is not None:
            return text
    if dtype.type is str:
        codes, distinct = array.factorize()
        return _text(codes, _listed(distinct), declared=False)
    if isinstance(dtype, np.dtype) or _is_instance(array, "pandas.arrays", "NumpyExtensionArray"):
        return np.asarray(array)
    if dtype.kind in "fiu":
        return np.asarray(array.to_numpy())
    if dtype.name.startswith("period"):
        return np.asarray(array.to_timestamp())
    return _through_narwhals(sys.modules["pandas"].Series(array, copy=False))


def _listed(labels: Any) -> list[Any]:
    """The values of a pandas index or array. If Arrow holds them, it lists them several times as fast."""
    if _is_arrow_text(labels.dtype):
        return list(getattr(labels, "array", labels).__arrow_array__().to_pylist())
    return list(labels.tolist())


def _is_arrow_text(dtype: Any) -> bool:
    return dtype.type is str and getattr(dtype, "storage", None) == "pyarrow"


def _from_polars(series: Any) -> Values:
    import polars as pl

    dtype = series.dtype
    if dtype.is_float() or dtype.is_integer():
        return np.asarray(series.to_numpy())
    if isinstance(dtype, pl.String):
        series = series.cast(pl.Categorical(pl.Categories.random()))  # categories of its own, in order of appearance
        return Text(_polars_codes(series), series.dtype.categories.to_series().to_list())
    if isinstance(dtype, pl.Categorical | pl.Enum):
        codes, categories = _polars_codes(series), dtype.categories  # which may be those of many other columns too
        used, codes = codes_in_use(codes, codes.max(initial=-1) + 1)
        return _text(codes, [categories[code] for code in used.tolist()], declared=True)
    return _through_narwhals(series)


def _polars_codes(series: Any) -> Array:
    codes: Array = series.to_physical().to_numpy()
    return (np.fmax(codes, -1) if series.null_count() else codes).astype(np.int32)  # a null has become NaN


def _through_narwhals(native: Any) -> Values:
    import narwhals as nw

    series = nw.from_native(native, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return np.asarray(native)
    dtype = series.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        coded = series.to_arrow().cast("large_string").dictionary_encode()
        return _text(coded.indices.fill_null(-1).to_numpy(), coded.dictionary.to_pylist(), declared=dtype != nw.String)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        in_utc, as_written = (each.dt.replace_time_zone(None) for each in (series.dt.convert_time_zone("UTC"), series))
        return zoned(in_utc.to_numpy(), as_written.to_numpy() - in_utc.to_numpy())
    if dtype == nw.Decimal:
        series = series.cast(nw.Float64)
    elif dtype == nw.Boolean and series.null_count():
        return Text(series.cast(nw.Float64).fill_null(-1).to_numpy().astype(np.int32), ["False", "True"])
    return np.asarray(series.to_numpy())


def _text(codes: Array, distinct: list[Any], *, declared: bool) -> Text:
    spellings = [value if type(value) is str else as_text(value) for value in distinct]
    return Text(codes.astype(np.int32), spellings, declared)
