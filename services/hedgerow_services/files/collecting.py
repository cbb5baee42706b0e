"""From typed blocks to the columns of a `Table`."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import polars as pl

from hedgerow.arrays import Floats
from hedgerow.data.table import Text, Values, as_values
from hedgerow_services.files.grid import ROW, Block

_MOST_WAITING_BLOCKS = 2


def to_values(column: pl.Series) -> Values:
    if column.dtype == pl.Float64:
        return column.to_numpy()
    if column.dtype == pl.String:
        categories = pl.Categories.random()
        return _text(column.cast(pl.Categorical(categories)), categories)
    return as_values(column.cast(pl.String) if column.dtype == pl.Time else column, column.name)


def _text(coded: pl.Series, categories: pl.Categories) -> Text:
    """A set of categories of its own numbers a column's values as they first appear."""
    return Text(coded.to_physical().cast(pl.Int32).fill_null(-1).to_numpy(), categories.to_series().to_list())


class WholeFile:
    """Takes each block's numbers and text out of it while the next is parsed, which then reuses its memory.

    A block has every column of the blocks before it.
    """

    def __init__(self, blocks: Iterable[Block], file_bytes: int) -> None:
        self.n_rows, self._file_bytes = 0, file_bytes
        self.dtypes: dict[str, pl.DataType] = {}
        self.mixed: set[str] = set()  # the columns whose blocks differ in type, which must be read again as text
        self._numbers: dict[str, Floats] = {}
        self._categories: dict[str, pl.Categories] = {}
        self._rest: list[Block] = []
        waiting: deque[Future[None]] = deque()
        with ThreadPoolExecutor(1) as thread:
            for block in blocks:
                waiting.append(thread.submit(self._add, block))
                if len(waiting) > _MOST_WAITING_BLOCKS:
                    waiting.popleft().result()
        for added in waiting:
            added.result()

    @property
    def row_numbers(self) -> pl.Series:
        return pl.concat([block[ROW] for block in self._rest])

    def columns(self, names: Iterable[str]) -> Iterator[tuple[str, Values]]:
        rest = pl.concat(self._rest, how="diagonal", rechunk=False)
        for name in names:
            if name in self._numbers:
                yield name, self._numbers[name][: self.n_rows]
            else:
                categories = self._categories.get(name)
                yield name, to_values(rest[name]) if categories is None else _text(rest[name], categories)

    def _add(self, block: Block) -> None:
        kept = []
        for column in block:
            name = column.name
            if self.dtypes.setdefault(name, column.dtype) != column.dtype:
                self.mixed.add(name)
            elif column.dtype == pl.Float64:
                self._add_numbers(column, block.width)
            elif column.dtype == pl.String:
                if name not in self._categories:
                    self._categories[name] = pl.Categories.random()
                kept.append(column.cast(pl.Categorical(self._categories[name])))
            else:
                kept.append(column)
        self._rest.append(pl.DataFrame(kept))
        self.n_rows += block.height

    def _add_numbers(self, column: pl.Series, width: int) -> None:
        """Few files have under four bytes to a cell. Room that is never written to takes no memory."""
        numbers, start = self._numbers.get(column.name), self.n_rows
        if numbers is None or len(numbers) < start + len(column):
            earlier = np.nan if numbers is None else numbers[:start]  # a key of JSON Lines may first appear late
            numbers = self._numbers[column.name] = np.empty(
                max(self._file_bytes // (4 * width), 2 * (start + len(column)))
            )
            numbers[:start] = earlier
        for chunk in column.get_chunks():
            numbers[start : start + len(chunk)] = chunk.to_numpy()
            start += len(chunk)
