"""Weighing the members by their held-out scores.

The blend's score is baseline + shift * direction + the sum of weight * (a member's score - baseline). The weights are
not negative and need not add up to one, so the same fit that chooses among the members also calibrates them. Weights of
zero give the baseline, so a blend is never worse than ignoring the inputs on the rows that chose it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import brentq, nnls

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.auto.losses import MemberLogLoss, MemberLoss
from hedgerow.weighted import as_shares, spread_rows

_PENALTY_ROWS = 6.0  # a weight of 1 costs half this many rows' loss, which spreads the weight over members that agree
_MOST_ITERATIONS, _TOLERANCE = 25, 2e-5
_MOST_VALUES = 400_000  # of one member's scores that a fit reads
_LEAST_SHARE = 0.02  # of the weights; a member with less is not worth serving
_LEAST_TOTAL_LOG_LOSS = 2.0  # n rows without a mistake show only that mistakes are rarer than a few in n


class BlendWeights(NamedTuple):
    weights: Floats
    biases: Floats  # the blend's score is these plus the weighted sum of the members' own

    @property
    def shares(self) -> Floats:
        return as_shares(self.weights)


@dataclass(frozen=True, eq=False)
class HeldScores:
    """The members' scores of the held-out rows, with the truth."""

    scores: list[Array]  # for each member, (n_rows, n_scores)
    y: Array
    weights: Floats
    loss: MemberLoss
    baseline: Floats

    def take(self, rows: Integers) -> Self:
        return replace(self, scores=[each[rows] for each in self.scores], y=self.y[rows], weights=self.weights[rows])

    def at_most(self, n_rows: int) -> Self:
        return self if len(self.y) <= n_rows else self.take(np.unique(spread_rows(len(self.y), None, n_rows)))

    def blended(self, blend: BlendWeights) -> Floats:
        total = np.tile(blend.biases, (len(self.y), 1))
        for member in np.flatnonzero(blend.weights):
            total += blend.weights[member] * self.scores[member]
        return total

    def mean_loss(self, blend: BlendWeights) -> float:
        return self.loss.mean(self.blended(blend), self.y, self.weights)

    def best_blend(self, members: list[int], start: BlendWeights | None = None) -> BlendWeights:
        """Of these members only. Those whose share would be tiny are left out."""
        blend = self.fit(members, _PENALTY_ROWS, start)
        kept = [member for member in members if blend.shares[member] >= _LEAST_SHARE]
        return blend if len(kept) == np.count_nonzero(blend.weights) else self.fit(kept, _PENALTY_ROWS, blend)

    def fit(self, members: list[int], penalty_rows: float, start: BlendWeights | None = None) -> BlendWeights:
        """Newton's method, where each step is a least-squares problem with bounds."""
        rows = self.at_most(_MOST_VALUES // self.loss.n_scores)
        loss, y, shares = self.loss, rows.y, rows.weights / rows.weights.sum()
        direction = np.ones(1) if loss.n_scores == 1 else self.baseline
        # The shift has either sign, as the difference of two weights.
        terms = np.empty((len(members) + 2, len(y), loss.n_scores), np.float32)
        terms[-2], terms[-1] = direction, -direction
        for place, member in enumerate(members):
            terms[place] = rows.scores[member] - self.baseline
        flat = terms.reshape(len(terms), -1)

        def evaluate(position: Floats) -> tuple[Floats, float]:
            scores = (position.astype(np.float32) @ flat).reshape(terms.shape[1:]) + self.baseline
            return scores, float(shares @ loss.per_row(scores, y))

        position = np.zeros(len(terms))
        if start is not None:
            position[:-2] = start.weights[members]
        scores, value = evaluate(position)
        if start is not None and not value <= (at_zero := evaluate(0 * position))[1]:
            position, (scores, value) = 0 * position, at_zero
        for _ in range(_MOST_ITERATIONS):
            penalties = np.append(np.full(len(members), penalty_rows), [0.1, 0.1]) * value * np.square(shares).sum()
            hessian = _hessian(loss, terms, scores, y, shares)
            hessian += np.diag(penalties + 1e-6 * hessian.diagonal() + 1e-12)
            gradient = (
                flat @ (loss.gradient(scores, y) * shares[:, None]).ravel().astype(np.float32) + penalties * position
            )
            sizes, axes = np.linalg.eigh(hessian)
            roots = np.sqrt(np.maximum(sizes, 1e-9 * sizes[-1]))
            root = (axes * roots).T
            change = nnls(root, root @ position - gradient @ axes / roots, maxiter=1000)[0] - position
            before = value + penalties @ position**2 / 2
            for length in 0.5 ** np.arange(12):
                moved_scores, moved_value = evaluate(moved := position + length * change)
                if (gain := before - moved_value - penalties @ moved**2 / 2) > 0:
                    position, scores, value = moved, moved_scores, moved_value
                    break
            if not gain > _TOLERANCE * value:
                break
        least = _LEAST_TOTAL_LOG_LOSS / len(y)
        if isinstance(loss, MemberLogLoss) and value < least < evaluate(0 * position)[1]:
            # Where the scores separate the classes, the loss falls for ever as the weights grow.
            position = position * brentq(lambda scale: evaluate(scale * position)[1] - least, 0.0, 1.0, disp=False)
        weights = np.zeros(len(self.scores))
        weights[members] = np.maximum(position[:-2], 0)
        return BlendWeights(weights, self.baseline * (1 - weights.sum()) + (position[-2] - position[-1]) * direction)


def _hessian(loss: MemberLoss, terms: Array, scores: Floats, y: Array, shares: Floats) -> Floats:
    """Of the mean loss by the weights. A row's own under the softmax is diag(p) - p p'."""
    if isinstance(loss, MemberLogLoss) and loss.n_classes != 2:
        diagonal = loss.probabilities(scores)
        terms = terms - np.einsum("mrs,rs->mr", terms, diagonal.astype(np.float32))[:, :, None]
    else:
        diagonal = loss.curvature(scores, y)
    rooted = (terms * np.sqrt(diagonal * shares[:, None]).astype(np.float32)).reshape(len(terms), -1)
    hessian: Floats = (rooted @ rooted.T).astype(np.float64)
    return hessian
