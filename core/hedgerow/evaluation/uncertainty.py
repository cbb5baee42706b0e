"""Confidence intervals of any metric, by the jackknife: how much the score moves when a block of rows is left out.

That takes twenty scorings where a bootstrap takes hundreds, and keeps the rows of a group together.
"""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from hedgerow.arrays import Integers
from hedgerow.selection.metrics import METRICS, Answers, all_scores, score

CONFIDENCE = 0.95

_N_BLOCKS = 20
_MOST_ROWS = 50_000  # of more, a sample gives the variance


class Estimate(NamedTuple):
    value: float
    low: float | None = None  # both None if the rows cannot tell
    high: float | None = None


def scores_with_intervals(
    answers: Answers, positive: int, also: Collection[str] = (), groups: Integers | None = None
) -> dict[str, Estimate]:
    """`all_scores`, each with its interval."""
    estimates = {}
    for metric, value in all_scores(answers, positive, also).items():
        error = _jackknife(lambda rows, name=metric: score(answers.take(rows), name, positive), len(answers.y), groups)  # type: ignore[misc]
        estimates[metric] = Estimate(value, *(_interval(metric, value, *error, answers, positive) if error else ()))
    return estimates


def loss_difference(
    pair: tuple[Answers, Answers], positives: tuple[int, int], metric: str, groups: Integers | None = None
) -> Estimate | None:
    """By how much the second answers to the same rows are worse than the first. None if the metric is undefined."""

    def difference(rows: Integers) -> float | None:
        first, second = (score(each.take(rows), metric, at) for each, at in zip(pair, positives, strict=True))
        return None if first is None or second is None else METRICS[metric].loss(second) - METRICS[metric].loss(first)

    n_rows = len(pair[0].y)
    if (value := difference(np.arange(n_rows))) is None:
        return None
    if (found := _jackknife(difference, n_rows, groups)) is None:
        return Estimate(value)
    return Estimate(value, value - found[0] * found[1], value + found[0] * found[1])


def _jackknife(
    measure: Callable[[Integers], float | None], n_rows: int, groups: Integers | None
) -> tuple[float, float] | None:
    """The standard error, and how many of it the interval reaches either way."""
    rng = np.random.default_rng(0)
    units = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_units = int(units.max()) + 1
    n_sampled = min(n_units, max(_N_BLOCKS, n_units * _MOST_ROWS // n_rows))
    places = rng.permutation(n_units)[units]
    rows = np.flatnonzero(places < n_sampled)
    n_blocks = min(_N_BLOCKS, n_sampled)
    if n_blocks < 3:
        return None
    values = [measure(rows[places[rows] % n_blocks != block]) for block in range(n_blocks)]
    if None in values:
        return None
    scale = max(map(abs, values)) or 1.0  # type: ignore[arg-type]
    error = scale * math.sqrt((n_blocks - 1) * np.var(np.array(values) / scale) * n_sampled / n_units)
    return error, float(stdtrit(n_blocks - 1, (1 + CONFIDENCE) / 2))


def _interval(
    metric: str, value: float, error: float, reach: float, answers: Answers, positive: int
) -> tuple[float, ...]:
    """Within the metric's bounds: symmetric in the logarithm for a loss, and Wilson's interval for a share.

    A loss of zero has none, since rows without an error do not show how large one can be.
    """
    if metric == "r2" or not METRICS[metric].higher_is_better:
        if (loss := 1 - value if metric == "r2" else value) <= 0:
            return ()
        factor = math.exp(min(reach * error / loss, 20))
        return (1 - loss * factor, 1 - loss / factor) if metric == "r2" else (loss / factor, loss * factor)
    if error > 1e-12 and 0 < value < 1:
        n = value * (1 - value) / error**2
    else:  # no row differs from the others, which is little proof where they are few
        sizes = np.bincount(answers.y)
        by_metric: dict[str, Any] = {
            "accuracy": len(answers.y),
            "precision": np.count_nonzero(answers.chosen == positive),
        }
        n = max(by_metric.get(metric, sizes[sizes > 0].min()), 1)
    pull = reach**2 / n
    middle = (value + pull / 2) / (1 + pull)
    half = math.sqrt(max(pull * value * (1 - value), 0) + pull**2 / 4) / (1 + pull)
    return min(max(middle - half, 0.0), value), max(min(middle + half, 1.0), value)
