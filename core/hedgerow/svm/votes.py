"""From the decision values of every pair of classes, (n_pairs, n_rows), to a score for each class."""

import numpy as np

from hedgerow.arrays import Floats
from hedgerow.compiled.jit import kernel


@kernel()
def worst_margins(contests: Floats, n_classes: int) -> Floats:
    """(n_classes, n_rows): each class's least margin over any other. Only a class that beats all is positive."""
    margins = np.full((n_classes, contests.shape[1]), np.inf)
    pair = 0
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            for row in range(contests.shape[1]):
                margins[first, row] = min(margins[first, row], contests[pair, row])
                margins[second, row] = min(margins[second, row], -contests[pair, row])
            pair += 1
    return margins


@kernel()
def count_votes(contests: Floats, n_classes: int, break_ties: bool) -> Floats:
    """(n_classes, n_rows): contests won, plus the sum of the margins squeezed into (-1/3, 1/3).

    Without `break_ties`, the earliest of the classes with most votes wins, as in LIBSVM: the others are held down to
    its score.
    """
    n_rows = contests.shape[1]
    scores, margins = np.zeros((n_classes, n_rows)), np.zeros((n_classes, n_rows))
    pair = 0
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            for row in range(n_rows):
                scores[first, row] += contests[pair, row] > 0
                margins[first, row] += contests[pair, row]
            for row in range(n_rows):
                scores[second, row] += not contests[pair, row] > 0
                margins[second, row] -= contests[pair, row]
            pair += 1
    for row in range(n_rows):
        winner = 0
        for position in range(n_classes):
            winner = position if scores[position, row] > scores[winner, row] else winner
        for position in range(n_classes):
            scores[position, row] += margins[position, row] / (3 * (abs(margins[position, row]) + 1))
        for position in range(winner + 1, 0 if break_ties else n_classes):
            scores[position, row] = min(scores[position, row], scores[winner, row])
    return scores
