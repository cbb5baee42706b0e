"""Counting encoded rows, and a model's answers to them, into the histograms of its reference."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import entr

from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.compiled.jit import kernel
from hedgerow.estimator import Classifier, Estimator
from hedgerow.monitoring.reference import MISSING, N_SLOTS, REST, TOTALS, UNSEEN, Histogram


class Binning:
    """Counts the features of some histograms."""

    def __init__(self, histograms: Sequence[Histogram]) -> None:
        self._features = np.array([each.feature for each in histograms], np.intp)
        self._are_categories = np.array([each.kind == "category" for each in histograms], bool)
        self._edges = np.full((len(histograms), N_SLOTS), np.inf)
        self._first: dict[str, tuple[int, bool]] = {}
        for position, each in enumerate(histograms):
            edges = each.codes or each.cuts
            self._edges[position, : len(edges)] = edges
            self._first.setdefault(each.column, (position, each.unseen_is_missing))

    def count(self, matrix: Matrix, unseen: Mapping[str, Integers], weights: Floats) -> Floats:
        """(n_histograms, N_SLOTS)"""
        features = self._features
        if not isinstance(matrix, np.ndarray):
            matrix, features = matrix[:, features].toarray(), np.arange(len(features))
        counts = np.zeros(self._edges.shape)
        rows, weights = (np.require(each, np.float64, ["C", "W"]) for each in (matrix, weights))
        _count(rows, weights, features, self._edges, self._are_categories, counts)
        for column in unseen.keys() & self._first.keys():
            position, is_missing = self._first[column]
            counts[position, UNSEEN] = weight = weights[unseen[column]].sum()
            counts[position, MISSING] = max(counts[position, MISSING] - is_missing * weight, 0)
        return counts


class RowCounter:
    """Makes the vector of counts that `reference.split_counts` reads."""

    def __init__(self, histograms: Sequence[Histogram], model: Estimator) -> None:
        self._inputs, self._answers, self._model = Binning(histograms[:-1]), Binning(histograms[-1:]), model
        self._answers.count(np.zeros((0, 1)), {}, np.zeros(0))  # compiles it

    def count(self, matrix: Matrix, unseen: Mapping[str, Integers], outputs: Floats, weights: Floats) -> Floats:
        model, totals = self._model, {"rows": weights.sum(), "squared_weights": np.square(weights).sum()}
        answers: Array = model.choose(outputs) if isinstance(model, Classifier) else outputs
        if isinstance(model, Classifier) and model.has_probabilities:
            expected = {"right": outputs[np.arange(len(outputs)), answers], "entropy": entr(outputs).sum(axis=1)}
            if outputs.shape[1] == 2:
                chance, is_called = outputs[:, model.positive_position_], answers == model.positive_position_
                expected |= {"positives": chance, "called_positive": is_called, "true_positives": chance * is_called}
            totals |= {name: np.nansum(weights * values) for name, values in expected.items()}
        slots = self._inputs.count(matrix, unseen, weights), self._answers.count(answers[:, None], {}, weights)
        return np.concatenate([*(each.ravel() for each in slots), [totals.get(name, 0.0) for name in TOTALS]])


@kernel()
def _count(
    rows: Floats, weights: Floats, features: Integers, edges: Floats, are_categories: Array, out: Floats
) -> None:
    """A histogram's `edges` rise, and end in infinities. Its bin for a value is the number of edges below that."""
    for row in range(len(rows)):
        for histogram in range(len(features)):
            value, slot = rows[row, features[histogram]], 0
            for step in (16, 8, 4, 2, 1):
                slot += step * (edges[histogram, slot + step - 1] < value)
            if np.isnan(value):
                slot = MISSING
            elif edges[histogram, slot] != value if are_categories[histogram] else value == 0:
                slot = REST
            out[histogram, slot] += weights[row]
