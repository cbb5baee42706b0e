"""Which rows and features each member gets. All of it follows from the seed and the member's number alone."""

from functools import cached_property

import numpy as np

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import refer, skip
from hedgerow.compiled.random import random_uniform, random_word
from hedgerow.errors import InputError

_MOST_MEMBERS = 10_000_000


def member_seeds(seed: int, n_members: int) -> Array:
    """(n_members, 3) seeds: for the rows, the features, and the member itself. More members only add rows."""
    if n_members > _MOST_MEMBERS:
        raise InputError(f"parameter 'n_estimators' cannot be {n_members}: expected at most {_MOST_MEMBERS}")
    return np.random.default_rng(seed).integers(2**62, size=(n_members, 3))


def draw_features(seed: int, n_features: int, n_drawn: int) -> Integers | None:
    """Ascending; None for all of them."""
    if n_drawn >= n_features:
        return None
    return np.sort(np.random.default_rng(seed).choice(n_features, n_drawn, replace=False)).astype(np.int32)


class RowSampler:
    """Draws `n_drawn` rows of positive weight, and gives the sample as one weight per row."""

    def __init__(self, weights: Floats, n_drawn: int, with_replacement: bool) -> None:
        self._weights, self._n_drawn, self._with_replacement = weights, n_drawn, with_replacement

    def draw(self, seeds: Array) -> Floats:
        """(n_seeds, n_rows): a sample for each seed."""
        if not self._with_replacement:
            return np.array([self._draw_distinct(seed) for seed in seeds])
        counts = np.empty((len(seeds), len(self._weights)))
        _draw_bootstraps(seeds.astype(np.uint64), *self._distribution, self._n_drawn, counts)
        return counts

    def _draw_distinct(self, seed: int) -> Floats:
        if self._n_drawn >= len(self._usable):
            return self._weights
        chosen = np.random.default_rng(seed).choice(self._usable, self._n_drawn, replace=False, shuffle=False)
        weights = np.zeros(len(self._weights))
        weights[chosen] = self._weights[chosen]
        return weights

    @cached_property
    def _usable(self) -> Integers:
        return np.flatnonzero(self._weights)

    @cached_property
    def _distribution(self) -> tuple[Floats, Integers]:
        """Cumulative shares, and for each of n equal steps the first row past it.

        If the positive weights are equal, there are no shares, and their rows are the steps. If those are all the rows,
        they are not listed.
        """
        if self._weights[self._usable].min() == self._weights.max():
            return np.empty(0), np.empty(0, np.int64) if self._weights.all() else self._usable
        through = np.cumsum(self._weights)
        through /= through[-1]
        return through, np.searchsorted(through, np.arange(len(through)) / len(through), side="right")


@kernel()
def _draw_bootstraps(states: Array, cumulative: Floats, guide: Integers, n_drawn: int, counts: Floats) -> None:
    """Fill each row of `counts` from its own seed in `states`, which it changes."""
    for sample in range(len(states)):
        counts[sample] = 0.0
        _count_draws(skip(refer(states), sample), refer(cumulative), refer(guide), n_drawn, refer(counts[sample]))


@subroutine(inline=True)
def _count_draws(state: Array, through: Floats, guide: Integers, n_drawn: int, counts: Floats) -> None:
    """The bootstrap: each draw picks a row with probability proportional to its weight."""
    state[0] = random_word(state)
    n_steps = len(guide) or len(counts)
    if len(through) == 0:  # equal weights: each half of a word picks a row
        for drawn in range(0, n_drawn, 2):
            word = np.int64(random_word(state))
            first, second = ((word & 0xFFFFFFFF) * n_steps) >> 32, (((word >> 32) & 0xFFFFFFFF) * n_steps) >> 32
            if len(guide) > 0:
                first, second = guide[first], guide[second]
            counts[first] += 1.0
            counts[second] += 1.0 * (drawn + 1 < n_drawn)
        return
    for _ in range(n_drawn):
        share = random_uniform(state)
        row = guide[min(int(share * n_steps), n_steps - 1)]
        while through[row] <= share:
            row += 1
        counts[row] += 1.0
