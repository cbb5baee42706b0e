"""The losses and their derivatives, for a chunk of rows at a time. Every loop is one that the compiler vectorises.

With gradient g and curvature h, a Newton step is a least-squares fit to the targets -g / h under the weights h, so a
loss only has to give the grower these two. A floor under h cancels in their product, which stays minus the gradient.

Under the log loss, rows keep the exponentials of their raw scores, which are called their *odds*. A tree multiplies
them, so a round takes an exponential for each leaf and none for each row.
"""

from hedgerow.arrays import Floats
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.compiled.simd import LANES, lane_sum, load_quad, splat
from hedgerow.ensembles.boosting.rounds.elementary import exp, log
from hedgerow.ensembles.boosting.rounds.state import (
    CHUNK,
    HUBER,
    LOGISTIC,
    PINBALL,
    SOFTMAX,
    SQUARED,
    TWEEDIE,
    Rounds,
    ScoredRows,
)

_LEAST_CURVATURE = 1e-10
_LEAST_PROBABILITY = 1e-15
_HALVINGS = 4  # a product of 2^4 such probabilities is still a normal number
_MAX_LOG_MEAN = 100.0  # targets are scaled to a mean of 1


@subroutine()
def prepare(rounds: Rounds, rows: ScoredRows, score: int, first: int, count: int, prepared: Floats) -> None:
    """What one score's loss and targets are computed from: each row's probability, mean or residual."""
    kind, y = rounds.formula.kind, skip(rows.targets, first)
    raw = odds = skip(rows.scores, score * rows.n_rows + first)
    if kind == LOGISTIC:
        for row in range(count):
            prepared[row] = odds[row] / (1.0 + odds[row])
    elif kind == SOFTMAX:
        normalisers = skip(rows.normalisers, first)
        for row in range(count):
            prepared[row] = odds[row] * normalisers[row]
    elif kind == TWEEDIE:
        for row in range(count):
            prepared[row] = exp(_log_mean(raw[row]))
    else:
        for row in range(count):
            prepared[row] = y[row] - raw[row]


@subroutine()
def write_targets(
    rounds: Rounds, score: int, first: int, count: int, prepared: Floats, curvatures: Floats, targets: Floats
) -> None:
    """Fill a chunk's weights and targets for one score's tree. Huber's are the residuals, and are clipped later."""
    formula, rows = rounds.formula, rounds.training
    weights, y = skip(rows.weights, first & rows.weight_mask), skip(rows.targets, first)
    if formula.keeps_odds:  # as in LogitBoost (Friedman, Hastie and Tibshirani, 2000)
        labels, label = skip(rows.labels, first), score + (formula.kind == LOGISTIC)
        for row in range(count):
            chance = prepared[row]
            curvature = max(chance * (1.0 - chance), _LEAST_CURVATURE)
            curvatures[row], targets[row] = weights[row] * curvature, ((labels[row] == label) - chance) / curvature
    elif formula.kind == TWEEDIE:
        power, raw = formula.power, skip(rows.scores, first)
        for row in range(count):
            mean, target = prepared[row], y[row]
            curvature = max((2.0 - power) * mean + (power - 1.0) * target, _LEAST_CURVATURE * mean)
            curvatures[row] = weights[row] * curvature * exp((1.0 - power) * _log_mean(raw[row]))
            targets[row] = (target - mean) / curvature
    elif formula.kind == PINBALL:
        level = formula.levels[score]
        for row in range(count):
            residual = prepared[row]
            curvatures[row], targets[row] = weights[row], level * (residual > 0.0) - (1.0 - level) * (residual < 0.0)
    else:
        for row in range(count):
            targets[row] = prepared[row]
        if formula.kind == HUBER or rounds.status[0].n_rounds == 0:  # only the refitting of leaves overwrites them
            for row in range(count):
                curvatures[row] = weights[row]


@subroutine()
def total_loss(rounds: Rounds, rows: ScoredRows, first: int, count: int, scratch: Floats) -> float:
    """The weighted sum of a chunk's losses, less their `loss_offset`. Several quantiles count by their mean.

    `scratch` is (2, CHUNK). With a single score, its first row is left as `prepare` fills it.
    """
    prepared, losses, weights = scratch, skip(scratch, CHUNK), skip(rows.weights, first & rows.weight_mask)
    if rounds.formula.kind == SOFTMAX:
        _renew_normalisers(rounds, rows, first, count)
    if rounds.formula.keeps_odds:
        prepare(rounds, rows, 0, first, count, prepared)
        return _dot(losses, weights, _log_losses(rounds, rows, first, count, prepared, losses))
    total = 0.0
    for score in range(rounds.n_scores):
        prepare(rounds, rows, score, first, count, prepared)
        _losses(rounds, rows, score, first, count, prepared, losses)
        total += _dot(losses, weights, count)
    return total / rounds.n_scores


@subroutine(inline=True)
def _losses(
    rounds: Rounds, rows: ScoredRows, score: int, first: int, count: int, prepared: Floats, losses: Floats
) -> None:
    formula, raw, y = rounds.formula, skip(rows.scores, first), skip(rows.targets, first)
    if formula.kind == SQUARED:
        for row in range(count):
            losses[row] = prepared[row] * prepared[row]
    elif formula.kind == PINBALL:
        level = formula.levels[score]
        for row in range(count):
            losses[row] = max(level * prepared[row], (level - 1.0) * prepared[row])
    elif formula.kind == HUBER:  # with the first round's delta, or it would fall whenever the training residuals do
        delta = rounds.status[0].first_delta
        for row in range(count):
            inside = min(abs(prepared[row]), delta)
            losses[row] = inside * (abs(prepared[row]) - 0.5 * inside)
    elif formula.power == 1.0:
        for row in range(count):
            losses[row] = 2.0 * (prepared[row] - y[row] * _log_mean(raw[row]))
    elif formula.power == 2.0:
        for row in range(count):
            losses[row] = 2.0 * (_log_mean(raw[row]) + y[row] / prepared[row])
    else:
        power, of_mean, of_target = formula.power, 2.0 / (2.0 - formula.power), 2.0 / (formula.power - 1.0)
        for row in range(count):
            losses[row] = (of_mean * prepared[row] + of_target * y[row]) * exp((1.0 - power) * _log_mean(raw[row]))


@subroutine(inline=True)
def _renew_normalisers(rounds: Rounds, rows: ScoredRows, first: int, count: int) -> None:
    normalisers = skip(rows.normalisers, first)
    for row in range(count):
        normalisers[row] = 0.0
    for score in range(rounds.n_scores):
        odds = skip(rows.scores, score * rows.n_rows + first)
        for row in range(count):
            normalisers[row] += odds[row]
    for row in range(count):
        normalisers[row] = 1.0 / normalisers[row]


@subroutine(inline=True)
def _log_losses(rounds: Rounds, rows: ScoredRows, first: int, count: int, chances: Floats, losses: Floats) -> int:
    """Returns how many there are. Without weights, up to 16 rows share one: the logarithm of their product."""
    labels, odds, n_rows = skip(rows.labels, first), skip(rows.scores, first), rows.n_rows
    if rounds.formula.kind == LOGISTIC:
        for row in range(count):
            losses[row] = max(abs(chances[row] + labels[row] - 1.0), _LEAST_PROBABILITY)
    else:
        normalisers = skip(rows.normalisers, first)
        for row in range(count):
            losses[row] = max(odds[labels[row] * n_rows + row] * normalisers[row], _LEAST_PROBABILITY)
    for _ in range(0 if rows.weight_mask else _HALVINGS):
        half, count = count >> 1, (count + 1) >> 1
        for row in range(half):
            losses[row] *= losses[count + row]
    for row in range(count):
        losses[row] = -log(losses[row])
    return count


@subroutine(inline=True)
def _log_mean(raw: float) -> float:
    return min(max(raw, -_MAX_LOG_MEAN), _MAX_LOG_MEAN)


@subroutine(inline=True)
def _dot(losses: Floats, weights: Floats, count: int) -> float:
    sums, n_in_quads = splat(0.0), count & -LANES
    for row in range(0, n_in_quads, LANES):
        sums += load_quad(losses, row) * load_quad(weights, row)
    total = lane_sum(sums)
    for row in range(n_in_quads, count):
        total += losses[row] * weights[row]
    return total
