"""Choosing the probability above which a two-class model answers with its positive class."""

import numpy as np

from hedgerow.arrays import Array, Floats


class ThresholdCurve:
    """Every threshold that gives other answers on some rows, falling, with the weight of right and false alarms."""

    def __init__(self, probabilities: Floats, is_positive: Array, weights: Floats) -> None:
        levels, level_of_row = np.unique(-probabilities, return_inverse=True)
        # Entry i raises the alarm for the i highest levels, and its threshold is midway to the next.
        edges = np.concatenate([[1.0], -levels, [0.0]])
        thresholds = (edges[:-1] + edges[1:]) / 2
        thresholds = np.where(thresholds < edges[:-1], thresholds, edges[1:])  # the midpoint of neighbours rounds
        if levels[-1] == 0:
            thresholds[-1] = np.nextafter(0.0, -1.0)  # only a negative threshold takes in a probability of 0
        self.thresholds = thresholds
        self.hits, self.false_alarms = (
            np.append(0.0, np.cumsum(np.bincount(level_of_row, weights * side))) for side in (is_positive, ~is_positive)
        )

    @property
    def precisions(self) -> Floats:
        alarms = self.hits + self.false_alarms
        precisions: Floats = np.divide(self.hits, alarms, out=np.zeros_like(alarms), where=alarms > 0)
        return precisions

    def cheapest(self, miss_cost: float) -> float:
        """The least cost, where a false alarm costs 1."""
        return float(self.thresholds[np.argmin(self.false_alarms - miss_cost * self.hits)])

    def for_precision(self, least: float) -> float:
        """The highest recall at this precision, or at the best precision there is if that is lower."""
        precise = self.precisions >= min(least, self.precisions.max())
        return float(self.thresholds[np.argmax(np.where(precise, self.hits, -1))])

    def for_recall(self, least: float) -> float:
        """The highest threshold with this recall."""
        return float(self.thresholds[np.argmax(self.hits >= least * self.hits[-1])])
