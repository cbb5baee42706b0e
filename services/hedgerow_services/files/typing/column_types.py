"""Numbers and dates in a file's own notation, which only the whole file can settle: 1.234 and 01/02/2024."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import polars as pl

from hedgerow.data.columns.duration import DurationColumn, TimeOfDayColumn
from hedgerow.data.columns.spelled import collide_as_floats
from hedgerow.data.values import dates
from hedgerow.data.values.cells import EXPONENT_CODE, TRUTH_WORDS, DecimalMark, fold, is_missing_word
from hedgerow.errors import InputError
from hedgerow_services.files.blocks import ROW, BadRows, Block, data_columns
from hedgerow_services.files.formats.header import DECIMAL_MARKS, number_by_mark
from hedgerow_services.files.options import Reading
from hedgerow_services.files.typing.timestamps import as_timestamps, iso_timestamps

_EITHER_MARK = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"  # 1,234 is a thousand and more, or little more than one
_CODE = rf"^(?:0\d+|{EXPONENT_CODE})$"  # whether these are codes is for the schema to say, from the whole column
_PLAIN_CLOCK = r"^(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d)?$"
_CLOCK_KINDS = {"time": (TimeOfDayColumn, "a time of day"), "duration": (DurationColumn, "a duration")}
_SAMPLE = 50


class PlainNumbers(NamedTuple):
    """The columns that a parser may read as floats in the next block."""

    missing_words: dict[str, str | None]  # by column, its one spelling of a missing value
    could_be_codes: set[str]  # those that a value such as 007 would show to be text after all
    decimal_comma: bool


@dataclass
class _Seen:
    """What the blocks so far have shown of one column."""

    decimal: DecimalMark | None = None
    day_first: bool | None = None
    plain: bool = False  # numbers that a CSV parser reads as they stand
    missing_word: str | None = None  # and the one spelling of missing among them
    whole: bool = False
    assumed: tuple[DecimalMark, int] | None = None  # a mark that was used without proof, and the first row so read
    order_left_to_model: bool = False


class ColumnTypes:
    """Types the blocks of one file, in order, carrying what each shows of the file's notation to the next.

    With `kinds`, a model's schema says which columns are numbers and dates, and any other is left as it is.
    Without, a column is numbers if every cell is; one that turns out not to be joins `text`.
    """

    def __init__(
        self, reading: Reading, kinds: Mapping[str, str] | None, text: Collection[str], bad_rows: BadRows
    ) -> None:
        self._reading, self.bad_rows = reading, bad_rows
        self._kinds = None if kinds is None else {fold(name): kind for name, kind in kinds.items()}
        self._missing = [word.strip().lower() for word in reading.missing]  # as the cells are
        self._missing_numbers = [number for word in reading.missing for number in _plain_number(word)]
        self._seen: dict[str, _Seen] = {}
        self._point_is_usual = True
        self._fold = cache(fold)
        self.text = {fold(name) for name in text}  # columns that a parser must leave as they are written
        self.stored_as_text: set[str] = set()  # by a format that has types: digits there are not taken for numbers
        self.model_columns = list(kinds or ())
        self.wanted = [] if kinds is None else [*kinds, *text]  # columns that each block must have by itself
        self.decimal: DecimalMark | None = (
            None if reading.decimal is None else DECIMAL_MARKS[reading.decimal == "comma"]
        )

    def expect_separator(self, separator: str) -> None:
        """Semicolons separate fields where the comma is the decimal mark, so there 1.234 is not taken on trust."""
        self._point_is_usual = separator != ";"

    def plain_numbers(self, has_points: bool) -> PlainNumbers:
        if self._missing or (has_points and self.decimal != "." and (self.decimal or not self._point_is_usual)):
            return PlainNumbers({}, set(), False)
        plain = {
            name: seen
            for name, seen in self._seen.items()
            if seen.plain and self._fold(name) not in self.text and seen.decimal in (None, self.decimal)
        }
        whole = {name for name, seen in plain.items() if seen.whole and self._kinds is None}
        return PlainNumbers({name: seen.missing_word for name, seen in plain.items()}, whole, self.decimal == ",")

    def apply(self, block: Block) -> Block:
        """The block with its numbers as Float64 and its dates, where the file settles them, as Datetime."""
        columns = {column.name: column for column in block if column.dtype == pl.String and self._kind(column.name)}
        cells = {name: self._without_missing(column) for name, column in columns.items()}
        may_be_typed = (name for name in cells if self._kind(name) in ("unknown", "number", "date"))
        stripped = {name: cells[name].str.strip_chars().replace("", None) for name in may_be_typed}
        numeric = [name for name, column in stripped.items() if self._may_be_numbers(column)]
        self._learn_decimal_marks([stripped[name] for name in numeric])
        self._check_assumptions(block, [stripped[name] for name in numeric])
        for name, column in stripped.items():
            typed = self._numbers(column, block[ROW], cells[name]) if name in numeric else None
            typed = self._dates(column, block[ROW]) if typed is None else typed
            if typed is None and self._kinds is None:
                self.text.add(self._fold(name))
            cells[name] = cells[name] if typed is None else typed
        for name, column in cells.items():
            if self._kind(name) in _CLOCK_KINDS:
                self._check_clocks(column, block[ROW])
        block = block.with_columns(cells.values())
        if self._missing_numbers:  # however they are spelled, and in typed formats too
            numbers = (block[name] for name in data_columns(block) if block[name].dtype.is_numeric())
            block = block.with_columns(map(self._without_missing_numbers, numbers))
        self._require_finite(block)
        return block

    def decimal_marks(self) -> Iterator[tuple[str, DecimalMark | None, int | None]]:
        """Each column with the mark that the file proves, or else the first row where a point was taken on trust."""
        for name, seen in self._seen.items():
            yield name, seen.decimal or self.decimal, seen.assumed[1] if seen.assumed else None

    def _kind(self, name: str) -> str | None:
        """The model's kind for a column, None if it has no use for it, or "unknown" before there is a model."""
        if self._kinds is not None:
            return self._kinds.get(self._fold(name))
        return "category" if self._fold(name) in self.text else "unknown"

    def _without_missing(self, column: pl.Series) -> pl.Series:
        if not self._missing:
            return column
        return column.set(column.str.strip_chars().str.to_lowercase().is_in(self._missing).fill_null(False), None)

    def _without_missing_numbers(self, column: pl.Series) -> pl.Series:
        return column.set(column.cast(pl.Float64).is_in(self._missing_numbers).fill_null(False), None)

    def _may_be_numbers(self, cells: pl.Series) -> bool:
        if self._kind(cells.name) != "unknown":
            return self._kind(cells.name) == "number"
        if cells.name in self.stored_as_text:
            return False
        first = cells.drop_nulls().head(3)
        return (
            all(number_by_mark(cell) or is_missing_word(cell) for cell in first) and not cells.str.contains(_CODE).any()
        )

    def _learn_decimal_marks(self, columns: list[pl.Series]) -> None:
        """A column's mark is proved by any value that only one mark can explain; the file's, by its columns."""
        for cells in columns:
            seen = self._seen.setdefault(cells.name, _Seen())
            if self._reading.decimal:
                seen.decimal = self.decimal
            elif seen.decimal is None:
                telling = cells.filter(cells.str.contains(r"\d[.,]|[.,]\d") & ~cells.str.contains(_EITHER_MARK))
                proofs = (marks for cell in telling.head(_SAMPLE) if len(marks := list(number_by_mark(cell))) == 1)
                seen.decimal = next(proofs, [None])[0]
        proven = {seen.decimal for seen in self._seen.values()} - {None}
        if not self._reading.decimal:
            self.decimal = proven.pop() if len(proven) == 1 else None

    def _check_assumptions(self, block: Block, spelled: list[pl.Series]) -> None:
        """Earlier blocks cannot be taken back, so a mark that a later one disproves is an error."""
        texts = {cells.name: cells for cells in spelled}
        for name, seen in self._seen.items():
            mark = seen.decimal or self.decimal
            if seen.assumed and mark not in (None, seen.assumed[0]):
                raise InputError(
                    f"row {seen.assumed[1]}, column {name!r}: later rows use another decimal mark than this one "
                    "seemed to: pass --decimal point or --decimal comma"
                )
            if seen.assumed or seen.decimal or name not in block:
                continue
            if name in texts:
                unproven = texts[name].str.contains(_EITHER_MARK)
            elif block[name].dtype == pl.Float64:
                unproven = block[name] != block[name].floor()
            else:
                continue
            if unproven.any():
                seen.assumed = mark or ".", block[ROW].filter(unproven)[0]

    def _numbers(self, cells: pl.Series, rows: pl.Series, raw: pl.Series) -> pl.Series | None:
        """Polars converts what is plainly a number; each distinct other spelling is read once."""
        seen = self._seen[cells.name]
        mark = seen.decimal or self.decimal
        plain = cells
        if mark == ",":
            plain = cells.set(cells.str.contains(".", literal=True).fill_null(False), None).str.replace(",", ".")
        elif mark is None and not self._point_is_usual:
            plain = cells.set(cells.str.contains(_EITHER_MARK).fill_null(False), None)
        numbers = plain.cast(pl.Float64, strict=False).fill_nan(None)
        long = cells.filter(numbers.abs() >= 2.0**53) if self._kinds is None else cells.clear()
        if collide_as_floats(long.unique()):
            return None
        others: dict[str, float | None] = {}
        problems: dict[str, str] = {}
        for cell in cells.filter(numbers.is_null()).drop_nulls().unique(maintain_order=True):
            readings = number_by_mark(cell)
            if mark in readings or (len(set(readings.values())) == 1 and not self._reading.decimal):
                others[cell] = readings[mark if mark in readings else next(iter(readings))]
            elif len(readings) == 2:
                problems[cell] = "could have decimals or thousands: pass --decimal point or --decimal comma"
            elif readings:
                problems[cell] = f"is not a number with --decimal {self._reading.decimal}: correct it, or omit that"
            elif is_missing_word(cell):
                others[cell] = None
            elif self._kinds is None:
                return None
            elif fold(cell) in TRUTH_WORDS:
                others[cell] = TRUTH_WORDS[fold(cell)]
            else:
                problems[cell] = f"is not a number: correct it, or pass --missing {cell!r:.60}"
        self.bad_rows.refuse_cells(cells, rows, problems)
        if others:
            numbers = numbers.fill_null(cells.replace_strict(others, default=None, return_dtype=pl.Float64))
        seen.missing_word = next(iter(others), None)
        seen.plain = list(others.values()) in ([], [None]) and not (len(long) or raw.str.ends_with(" ").any())
        seen.whole = bool((numbers == numbers.floor()).all())
        return numbers

    def _dates(self, cells: pl.Series, rows: pl.Series) -> pl.Series | None:
        """Dates that this file settles. Others stay text, for the schema: it learns their order, or knows it."""
        kind, first = self._kind(cells.name), cells.drop_nulls().head(_SAMPLE).to_list()
        if kind != "date" and not (kind == "unknown" and any(map(dates.is_date, first[:5]))):
            return None
        if (parsed := iso_timestamps(cells)) is not None:
            return parsed
        seen = self._seen.setdefault(cells.name, _Seen())
        distinct = cells.drop_nulls().unique(maintain_order=True).to_list()
        if self._reading.date_order:
            seen.day_first = self._reading.date_order == "dmy"
        elif kind == "unknown":
            return None
        elif seen.day_first is None and not seen.order_left_to_model:
            seen.day_first = dates.proven_order(distinct)
        timestamps, problems = {}, {}
        for cell in distinct:
            try:
                timestamps[cell] = dates.read_date(cell, seen.day_first)
            except ValueError as error:
                if kind == "unknown":
                    return None
                if seen.day_first is None and dates.is_date(cell):
                    seen.order_left_to_model = True  # to the end, so that one order reads the whole file
                else:
                    problems[cell] = f"cannot be read: {error}"
        self.bad_rows.refuse_cells(cells, rows, problems)
        return None if seen.order_left_to_model else as_timestamps(cells, timestamps)

    def _check_clocks(self, cells: pl.Series, rows: pl.Series) -> None:
        """Times and durations stay text, since only the model knows whether 3:45 has hours. Here they are checked."""
        kind, meaning = _CLOCK_KINDS[str(self._kind(cells.name))]
        column, problems = kind(cells.name), {}
        for cell in cells.filter(~cells.str.contains(_PLAIN_CLOCK)).unique():
            try:
                column.read_text(cell)
            except ValueError:
                problems[cell] = f"is not {meaning}: correct it, or pass --missing {cell!r:.60}"
        self.bad_rows.refuse_cells(cells, rows, problems)

    def _require_finite(self, block: Block) -> None:
        for name in data_columns(block):
            column = block[name]
            is_number = column.dtype.is_float() and self._kind(name) in ("number", "unknown")
            if is_number and not math.isfinite(column.sum()) and column.is_infinite().any():
                advice = "is not a finite number: correct it, or pass --missing="
                self.bad_rows.refuse_cells(
                    column, block[ROW], {each: f"{advice}{each}" for each in (math.inf, -math.inf)}
                )


class MarksAcrossFiles:
    """Files may differ in their decimal marks, but 1.234 is not taken on trust beside a file that has commas there."""

    def __init__(self) -> None:
        self._with_commas: dict[str, str] = {}  # by folded column, a file that proves them
        self._trusted: dict[str, str] = {}  # by folded column, where a point had no proof

    def check(self, file: str, types: ColumnTypes) -> None:
        """Call it once a file has been read to its end, since any of its rows may be the proof."""
        for name, mark, row in types.decimal_marks():
            if mark == ",":
                self._with_commas.setdefault(fold(name), file)
            elif mark is None and row is not None:
                self._trusted.setdefault(fold(name), f"row {row} of {file}, column {name!r}")
        for key, place in self._trusted.items():
            if key in self._with_commas:
                raise InputError(
                    f"{place}, could have decimals or thousands, since {self._with_commas[key]} has decimal commas: "
                    "pass --decimal point or --decimal comma"
                )


def _plain_number(word: str) -> set[float]:
    """The number that a word spells, if it spells just one."""
    numbers = set(number_by_mark(word).values())
    return numbers if len(numbers) == 1 else set()
