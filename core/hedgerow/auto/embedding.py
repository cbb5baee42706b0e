"""Encoded rows as plain numbers of like size, for the members that are smooth functions of their inputs."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.errors import require
from hedgerow.storage.tags import stored_record
from hedgerow.weighted import spread_rows

COMPRESSED, LINEAR, RAMP, FLAG, INDICATOR = range(5)

_MOST_ROWS = 20_000
_MOST_RAMPS, _ALL_RAMPS = 12, 200  # for one number, and for all of them
_ROWS_PER_RAMP = 40
_MOST_INDICATORS, _LEAST_ROWS_OF_AN_INDICATOR = 400, 3
_MOST_FEATURES_WITH_TWO_FORMS = 200
_MOST_DEVIATIONS = 6.0
LARGEST = 1e300


@stored_record("Embedding")
@dataclass(frozen=True, eq=False)
class Embedding:
    """Each column is clip(form((x - offset) * scale), low, high) * factor + shift of a feature x, or `fill` for a gap.

    A number gives a standardised column (LINEAR), one with its tails drawn in by arcsinh (COMPRESSED), and a RAMP from
    each of its quantiles to the next (Gorishniy, Rubachev and Babenko, 2022). A category gives an INDICATOR for each
    value, whose form is the absolute value, and a feature with gaps gives a FLAG. Every column has a mean of zero.
    """

    kinds: Array  # ascending
    features: Integers
    settings: Floats  # (7, n_columns): offset, scale, low, high, factor, shift and fill

    def __post_init__(self) -> None:
        kinds, features = self.kinds, self.features
        require(kinds.ndim == 1 and kinds.shape == features.shape and features.dtype.kind == "i", "an embedding's size")
        require(self.settings.shape == (7, len(kinds)) and np.isfinite(self.settings).all(), "an embedding's settings")

    @classmethod
    def of(cls, matrix: Floats, category_counts: Array) -> Self:
        """No target is read, so one embedding serves every fold."""
        rows = np.clip(matrix[spread_rows(len(matrix), None, _MOST_ROWS)], -LARGEST, LARGEST, dtype=np.float64)
        n_numbers = max(1, int(np.count_nonzero(category_counts == 0)))
        n_ramps = min(_MOST_RAMPS, _ALL_RAMPS // n_numbers, len(rows) // _ROWS_PER_RAMP)
        columns: list[tuple[float, ...]] = []  # kind, feature, offset, scale, low, high, fill
        indicators = []
        for feature, values in enumerate(rows.T):
            known = np.sort(values[~np.isnan(values)])
            if 0 < len(known) < len(values):
                columns.append((FLAG, feature, 0, 0, 0, 1, 1))
            if not len(known) or known[0] == known[-1]:
                continue
            if not category_counts[feature]:
                forms = _forms(known, n_ramps, n_numbers <= _MOST_FEATURES_WITH_TWO_FORMS)
                columns += [(kind, feature, *form, np.nan) for kind, *form in forms]
                continue
            codes, counts = np.unique(known, return_counts=True)
            first = int(len(codes) == 2)  # of two categories, one indicator tells both
            indicators += [(-count, feature, code) for code, count in zip(codes[first:], counts[first:], strict=True)]
        for count, feature, code in sorted(indicators)[:_MOST_INDICATORS]:
            if -count >= min(_LEAST_ROWS_OF_AN_INDICATOR, len(rows) / 10):
                columns.append((INDICATOR, feature, code, 1, 0, 1, 1))
        kinds, features, offset, scale, low, high, fill = np.array(sorted(columns)).reshape(-1, 7).T
        settings = np.array([offset, scale, low, high, np.ones(len(kinds)), np.zeros(len(kinds)), np.zeros(len(kinds))])
        embedding = cls(kinds.astype(np.int8), features.astype(np.intp), settings)
        formed, is_known = embedding.transform(rows), ~np.isnan(rows)[:, embedding.features]
        fill = np.where(np.isnan(fill), formed.sum(axis=0) / is_known.sum(axis=0), fill)
        formed = np.where(is_known, formed, fill)
        factor = np.where(kinds <= LINEAR, 1 / np.maximum(formed.std(axis=0), 1e-3), 1.0)
        shift = -formed.mean(axis=0) * factor
        settings[4:] = factor, shift, fill * factor + shift
        return embedding

    @property
    def width(self) -> int:
        return len(self.kinds)

    @cached_property
    def _ends(self) -> list[int]:
        """Of the compressed columns, and of all but the indicators."""
        ends: list[int] = np.searchsorted(self.kinds, [LINEAR, INDICATOR]).tolist()
        return ends

    def transform(self, matrix: Floats) -> Floats:
        offset, scale, low, high, factor, shift, fill = self.settings
        columns = matrix.take(self.features, axis=1).astype(np.float64, copy=False)
        np.minimum(np.maximum(columns, -LARGEST, out=columns), LARGEST, out=columns)
        columns -= offset
        with np.errstate(over="ignore"):
            columns *= scale
        compressed, indicators = columns[:, : self._ends[0]], columns[:, self._ends[1] :]
        np.arcsinh(compressed, out=compressed)
        np.abs(indicators, out=indicators)
        np.minimum(np.maximum(columns, low, out=columns), high, out=columns)
        columns *= factor
        columns += shift
        np.copyto(columns, fill, where=np.isnan(columns))
        return columns


def _forms(known: Floats, n_ramps: int, with_linear: bool) -> list[tuple[float, ...]]:
    """(kind, offset, scale, low, high) of each column of a number, from its sorted values, which are not all equal."""
    least, median, greatest = known[0], known[len(known) // 2], known[-1]
    if not np.any((least < known) & (known < greatest)):
        return [(FLAG, least, _inverse(greatest - least), 0, 1)]
    distances = np.abs(known - median)
    usual, margin = max(np.median(distances[distances > 0]), distances.max() * 1e-12), (greatest - least) / 4
    scale = _inverse(usual) if least < median else _inverse(usual / 2)
    ends = np.array([least - margin, greatest + margin])
    forms: list[tuple[float, ...]] = [(COMPRESSED, median, scale, *np.arcsinh((ends - median) * scale))]
    if with_linear:
        scale = _inverse(np.std(distances / distances.max()) * distances.max() + usual)
        forms.append((LINEAR, median, scale, *np.clip((ends - median) * scale, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)))
    knots = np.unique(known)
    if len(knots) > n_ramps + 1:
        knots = np.unique(known[np.linspace(0, len(known) - 1, n_ramps + 1).astype(np.intp)])
    if len(knots) > 2:
        forms += [(RAMP, start, _inverse(end - start), 0, 1) for start, end in itertools.pairwise(knots)]
    return forms


def _inverse(width: float) -> float:
    return 1 / max(width, 1 / LARGEST)
