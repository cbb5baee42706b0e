"""The memory of the compiled rounds, which take it by reference (see `hedgerow.compiled.pinned`)."""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.trees.growth.binning.table import RankedTable
from hedgerow.trees.model.tree import Tree

CHUNK = 512  # rows whose loss is summed in one go. The chunks' sums are added in order, whichever thread made them.
SCORE_BLOCK = 1 << 15  # about so many rows get a tree's values at a time, so that their scores stay in the cache
SQUARED, PINBALL, HUBER, LOGISTIC, SOFTMAX, TWEEDIE = range(6)  # kinds of formula

# Items of `Rounds.counters`, which threads change atomically. Each has a cache line of its own.
IS_RUNNING, NEXT_SCORE, TREES_LEFT, N_STORED, N_LEAVES, N_TERMS, N_COUNTERS = range(0, 56, 8)
STORE_IS_FULL = -1  # as a thread's outcome; any other is one of `hedgerow.trees.growth.loop.grow`

STATUS = np.dtype(
    [
        ("n_rounds", np.int64),  # that are complete
        ("best_round", np.int64),  # the number of rounds to keep
        ("n_sampled", np.int64),  # rows of this round
        ("is_started", np.int64),  # the targets of the first round have been written
        ("delta", np.float64),  # of Huber's loss in this round
        ("first_delta", np.float64),
        ("step", np.int64),  # that threads share now
        ("place", np.int64),  # of the tree that this step is about
    ]
)
PLACE = np.dtype([(name, np.int64) for name in ("number", "first_leaf", "n_leaves", "first_term", "n_terms")])


class Formula(NamedTuple):
    """A loss, as compiled code knows it."""

    kind: int
    levels: Floats  # (n_scores,) the quantile of each score, or for Huber's loss that of delta
    power: float = 0.0  # of Tweedie's variance
    max_step: float = np.inf  # of a leaf, before shrinkage
    keeps_odds: bool = False  # rows keep the exponentials of their raw scores


class ScoredRows(NamedTuple):
    """The training or the validation rows."""

    table: RankedTable
    n_rows: int  # 0 if there are no validation rows
    targets: Floats  # (n_rows,) in regression
    labels: Array  # (n_rows,) in classification
    weights: Floats  # (n_rows,), or (CHUNK,) if all are 1
    weight_mask: int  # a row's weight is at `row & weight_mask`
    total_weight: float
    loss_offset: float  # the part of the mean loss that no score changes
    n_counted: int  # rows of positive weight
    counted: Array  # those, ascending; for training rows, followed by `row_samples.sampled_rows`
    scores: Floats  # (n_scores, n_rows) raw scores, or their odds. Rows of no weight stay at the baseline.
    normalisers: Floats  # (n_rows,) for the softmax, one over the sum of each row's odds
    chunk_losses: Floats
    losses: Floats  # (n_rounds,) the mean after each round


class TreeStore(NamedTuple):
    """Trees of L leaves take 2L items of the arrays by node, and L of those by test or output."""

    trees: Tree
    gains: Floats  # by node
    places: Array  # a PLACE record for each tree, whose number is round * n_scores + score


class Scratch(NamedTuple):
    """Each array has a row for every thread."""

    chunks: Floats  # (2, CHUNK)
    rows: Array  # (2, n_routed) rows on their way down a tree
    ranges: Array  # (2, n_nodes) where each node's start, and how many they are
    by_node: Floats  # (4, n_nodes)
    sides: Array  # (MAX_BINS + 1,) the branch of each bin at one node
    values: Floats  # (n_features,) of one row
    column: Array  # (n_rows,) the bins of a compressed feature


class Rounds(NamedTuple):
    formula: Formula
    n_scores: int
    learning_rate: float
    subsample: float
    patience: int  # 0 to never stop early
    tolerance: float
    n_threads: int
    shares_steps: bool  # the rows are many enough for threads to share a pass over them
    grow_address: int  # of `hedgerow.trees.growth.loop.grow`
    help_address: int  # of `hedgerow.trees.growth.boosting.parallel.help_grow`, if threads share each tree
    seeds: Array  # (n_rounds,)
    random_state: Array  # one uint64
    training: ScoredRows
    validation: ScoredRows
    store: TreeStore
    scratch: Scratch
    status: Array  # one STATUS
    counters: Array
    is_grown: Array  # (n_scores,) in the current round
    outcomes: Array  # (n_threads,) why a thread's last tree could not be finished, or 0
    step_pool: Array  # a `spin_pool` for passes over the rows
    tree_pool: Array  # and one for the trees of a round
