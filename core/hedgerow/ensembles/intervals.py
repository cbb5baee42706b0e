"""Prediction intervals for bagged regression trees.

How far the trees disagree about a row measures the noise there. A row's *surprise* is its error over that spread.
The surprises of training rows, each judged by the trees that never saw it, calibrate the interval as in normalised
conformal prediction: [mean + q_low * spread, mean + q_high * spread] for their quantiles q.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.errors import InputError
from hedgerow.storage.state import require, stored_record

CALIBRATION_ROWS = 3000  # the coverage of a 90% interval is then right to about half a point


@stored_record
@dataclass(frozen=True, eq=False)
class Intervals:
    surprises: Floats  # ascending
    least_spread: float  # added to every spread, so that trees which agree by chance do not promise certainty

    def __post_init__(self) -> None:
        require(self.surprises.dtype == np.float64 and self.surprises.ndim == 1, "the calibration of intervals")

    @classmethod
    def calibrate(cls, by_tree: Floats, out_of_bag: Array, targets: Floats) -> Self:
        """From (n_rows, n_trees) predictions, and for each whether the tree never saw the row."""
        usable = out_of_bag.sum(axis=1) >= 2
        if not usable.any():
            return cls(np.empty(0), 0.0)
        by_tree, out_of_bag = by_tree[usable], out_of_bag[usable]
        errors = targets[usable] - by_tree.mean(axis=1, where=out_of_bag)
        spreads = _spreads(by_tree, out_of_bag)
        share = max(0.05, 8.0 / out_of_bag.sum(axis=1).mean() ** 1.5)  # the spread of a few trees is mostly chance
        least_spread = float(share * (np.median(spreads) or np.abs(errors).mean())) or 1.0
        return cls(np.sort(errors / (spreads + least_spread)), least_spread)

    def around(self, by_tree: Floats, coverage: float) -> Floats:
        """(n_rows, 2): the lower and upper ends. They are as wide as the calibration rows can tell, at most."""
        if not 0.0 < coverage < 1.0:
            raise InputError(f"an interval's coverage must lie between 0 and 1, not {coverage!r}")
        if not len(self.surprises):
            raise InputError("too few rows were out of bag to calibrate intervals: fit with more trees or rows")
        outside = max(math.floor((len(self.surprises) + 1) * (1.0 - coverage) / 2.0), 1)
        quantiles = np.array([min(self.surprises[outside - 1], 0.0), max(self.surprises[-outside], 0.0)])
        ends: Floats = (
            by_tree.mean(axis=1)[:, None] + (_spreads(by_tree, True) + self.least_spread)[:, None] * quantiles
        )
        return ends


def _spreads(by_tree: Floats, counted: Array | bool) -> Floats:
    """The mean absolute deviation, which unlike the variance cannot overflow, corrected for the number of trees."""
    deviations = np.abs(by_tree - by_tree.mean(axis=1, where=counted, keepdims=True))
    n_trees = np.broadcast_to(counted, by_tree.shape).sum(axis=1)
    spreads: Floats = deviations.mean(axis=1, where=counted) * np.sqrt(n_trees / np.maximum(n_trees - 1, 1))
    return spreads
