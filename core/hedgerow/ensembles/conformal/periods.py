"""Rows of one period err together, so a period tells about as much as one observation does."""

import numpy as np

from hedgerow.arrays import Floats, Integers
from hedgerow.data.dataset import Dataset

_MOST_PERIODS, _FEWEST_ROWS = 36, 50


def periods_of(rows: Dataset, folds: Integers) -> Integers:
    """Each row's period, numbered from 0 without gaps. None spans two folds."""
    n_periods = min(max(len(rows) // _FEWEST_ROWS, 1), _MOST_PERIODS)
    return np.unique(folds * n_periods + rows.blocks(n_periods, 0), return_inverse=True)[1]


def means_by(parts: Integers, values: Floats, weights: Floats) -> Floats:
    """The weighted mean of each part. The parts are numbered from 0 without gaps."""
    means: Floats = np.bincount(parts, weights * values) / np.bincount(parts, weights)
    return means
