"""What every kind of column does: read raw values, and turn them into features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from hedgerow.arrays import Floats, Integers
from hedgerow.data.inputs.tables import as_values
from hedgerow.data.table import Values, to_text
from hedgerow.data.values.cells import INFINITE, CellError
from hedgerow.errors import require

Kind: TypeAlias = Literal["number", "category", "boolean", "date", "time", "duration", "text"]

UNSEEN = -1.0
"""The reading of a category that training never saw."""


@dataclass(frozen=True)
class Feature:
    """A column of the encoded matrix. It is categorical if it has categories."""

    name: str
    column: int  # position of the input column that it comes from
    categories: tuple[str, ...] = ()
    from_target: bool = False  # whether it is learned from the target


@dataclass(frozen=True)
class Column:
    """An input column and its encoder.

    Encoding has two steps. A value is first *read* as one number: NaN if it is missing, and `UNSEEN` for a new
    category. Readings then become features, of which the first is NaN for a missing value. A kind implements
    `read_text`, and overrides the rest where it takes typed values or makes other features than its reading.
    """

    name: str

    is_ordered: ClassVar[bool] = True  # whether a value can lie beyond the range of training
    costly_example: ClassVar[str | None] = None  # for a kind that is compiled or slow: a value to warm and time it on

    def __post_init__(self) -> None:
        require(isinstance(self.name, str), "a column's name")

    @property
    def kind(self) -> Kind:
        raise NotImplementedError

    @property
    def categories(self) -> tuple[str, ...]:
        """The values that training saw, if any other is flagged as unseen."""
        return ()

    def features(self, position: int) -> tuple[Feature, ...]:
        return (Feature(self.name, position, self.categories),)

    def read_text(self, text: str) -> float:
        """The reading of one value in its text form. Raises `ValueError` for one that the column cannot hold."""
        raise NotImplementedError

    def read(self, values: Values) -> Floats:
        """The reading of each row."""
        return to_text(values).to_numbers(self.name, self.read_text)

    def read_object(self, cell: object) -> float:
        """The reading of one value that is neither text nor None."""
        return float(self.read(as_values([cell], self.name))[0])

    def read_cell(self, cell: object) -> float:
        """The reading of any one value, without the cost of making a column."""
        if cell is None:
            return math.nan
        try:
            reading = self.read_text(cell) if isinstance(cell, str) else self.read_object(cell)
        except CellError:
            raise
        except (ValueError, OverflowError) as error:
            raise CellError(self.name, 0, str(error)) from None
        if math.isinf(reading):
            raise CellError(self.name, 0, INFINITE)
        return reading

    def encode(self, values: Values, out: Floats) -> Integers | None:
        """Write the features into `out`, (n_features, n_rows). Returns the rows whose category is unseen, if any is."""
        out[0] = self.read(values)
        return None

    def encode_cell(self, cell: object) -> tuple[float, Sequence[float]]:
        """The reading and the features of one value."""
        reading = self.read_cell(cell)
        return reading, (reading,)

    def require_finite(self, readings: Floats) -> None:
        infinite = np.isinf(readings)
        if infinite.any():
            raise CellError(self.name, int(infinite.argmax()), INFINITE)
