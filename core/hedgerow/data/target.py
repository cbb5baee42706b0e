"""The column to predict."""

from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from hedgerow.arrays import Array, Floats, Integers


def encode_labels(y: Any, classes: Array | None = None) -> tuple[Array, Integers]:
    """The classes, in the labels' own type (sorted, unless given), and each label's position among them."""
    labels = column_or_1d(y, warn=True)
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    if classes is None:
        classes = np.unique(labels)
    order = np.argsort(classes)
    return classes, order[np.searchsorted(classes, labels, sorter=order)].astype(np.int32)


def encode_numbers(y: Any) -> Floats:
    """Regression targets as finite float64."""
    numbers: Floats = column_or_1d(y, dtype=np.float64, warn=True)
    assert_all_finite(numbers, input_name="y")
    return numbers
