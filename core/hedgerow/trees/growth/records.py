"""The record types and constants of a growing tree. The package's docstring defines the terms."""

from typing import Any

import numpy as np

from hedgerow.compiled.simd import LANES
from hedgerow.trees.growth.binning.table import MAX_BINS

THRESHOLD, SUBSET, MULTIWAY, LINEAR = range(4)  # kinds of split
WEIGHT, COUNT, TARGET_SUM, SQUARE_SUM = range(4)  # lanes of the first quad of stats

NONE = -1
HEAVIEST_BRANCH = -2  # no missing value was seen; resolved when the children's weights are known
UNROUTED = -1  # a sample whose branch the test could not tell

BATCH = 8  # features whose histograms are filled in one pass over the samples
HISTOGRAM_BINS = MAX_BINS + 2  # the padding keeps a batch's histograms from sharing cache sets
MOMENT_HISTOGRAM = HISTOGRAM_BINS * LANES  # numbers in a histogram of one quad per bin
PADDING = 64  # samples past the last, which loops may read
CACHED_ROWS = 1 << 16  # in a table of more, what belongs to scattered rows is asked for early
AHEAD = 32  # by so many samples
SMALL_NODE = 64  # the most samples of a node that `small_nodes` searches: one for each bit of a word
FREE_CATEGORIES = 4  # a split on so many pays no discount
DENSE, INDICATOR = -1, -2  # in `FeatureLayout.parts`
PART_STEP = 16  # words from one part's items to the next one's, so that threads share no cache line
TREE_ROW = 2  # of `BoostingHistograms.chosen`
MAX_SURROGATES = 5
MAX_LINEAR_TERMS = 32
HESSIAN_WIDTH = MAX_LINEAR_TERMS + LANES  # the intercept comes last, and rows are whole quads
DESIGN_SIZE = 1 << 17  # numbers that an oblique split is fitted on: a larger node gives evenly spaced samples


def _record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


NODE = _record(  # exactly two cache lines
    weight=np.float64,
    impurity=np.float64,  # times weight
    gain=np.float64,
    first_child=np.int32,  # NONE until it is split
    n_children=np.int32,
    missing_branch=np.int32,
    first_test=np.int32,
    n_tests=np.int32,  # its own, then its surrogates
    first_output=np.int32,  # among the terms
    n_outputs=np.int32,
    size=np.int32,
    depth=np.int32,
    parent=np.int32,
    start=np.int64,  # of its samples
    spare=np.int64,  # the start of a free range as long, to which its samples move when it is split
    samples_end=np.int64,  # samples past this belong to no node on the stack
    lower=np.float64,  # the bounds that monotonic features put on its output
    upper=np.float64,
    gathered_feature=np.int32,  # whose bins its range of `Samples.bins` holds, or NONE
    feature=np.int32,  # of its test
    last_left_bin=np.int32,  # for a threshold whose samples find their branches only as they move; else NONE
    last_left_rank=np.int32,  # if the threshold cuts that bin; else NONE
    histogram=np.int32,  # its index in `BoostingHistograms.histograms`, or NONE
    bounds_row=np.int16,  # which of a part's `shortlists` is its own: 0, 1 for a larger child, or NONE
    has_values=np.bool_,  # its samples hold their weights and targets, as they always do without gain bounds
    is_complete=np.bool_,  # its histogram has all of the tree's features
)
TEST = _record(
    threshold=np.float64,
    feature=np.int32,
    first_term=np.int32,
    n_terms=np.int32,
    low=np.int32,  # the ranks between which the threshold is yet to be put, or NONE
    high=np.int32,
)
TERM = _record(value=np.float64, index=np.int32)  # (branch, category), (coefficient, feature) or (output, class)
CONSTANT = _record(node=np.int32, depth=np.int32)  # where a feature was last seen to have one value

CANDIDATE = _record(  # the best split found so far on one feature
    gain=np.float64,  # -inf if there is none. A surrogate's gain is its agreement.
    left_weight=np.float64,
    left_moment=np.float64,  # the TARGET_SUM of that side
    right_weight=np.float64,
    split_entropy=np.float64,
    drawn=np.float64,  # the random threshold, or NaN
    feature=np.int32,
    kind=np.int32,
    low=np.int32,  # the keys on the two sides of the cut: ranks, bins if `coarse`, or places in an order of categories
    high=np.int32,  # NONE if only missing values go right
    pivot=np.int32,  # for a random threshold, the highest key that goes left; else NONE
    n_cuts=np.int32,  # how many were allowed
    n_listed=np.int32,  # the categories present, or the features of a linear combination
    n_branches=np.int32,
    missing_branch=np.int32,
    method=np.int32,  # by which its groups are summed
    batch_slot=np.int32,  # in the batch of histograms, or of random cuts
    position=np.int32,  # in the array of candidates
    coarse=np.bool_,
    reverse=np.bool_,  # a surrogate that sends low values right
)

CURRENT = _record(  # the node whose split is being searched for
    start=np.int64,
    size=np.int64,
    criterion=np.int64,  # SQUARED_ERROR also stands in for GINI on two classes
    width=np.int64,  # of its stats
    n_present=np.int64,  # classes
    centre=np.float64,  # stats sum weight * (target - centre) * unit
    unit=np.float64,
    impurity=np.float64,
    score=np.float64,
    tolerance=np.float64,  # gains closer than this are a tie, which the earlier candidate wins
    min_weight=np.float64,  # of each side of a cut
    lower=np.float64,
    upper=np.float64,
    right_mask=np.int64,  # the samples that a small node's split sends right; 0 in any other node
    has_missing=np.bool_,  # in the feature being searched
)

TASK = _record(  # that threads share
    kind=np.int64,
    gathers_bins=np.int64,  # whether each stretch begins by gathering the bins of the node's `gathered_feature`
    low=np.int64,  # the bins whose values are read
    high=np.int64,
    smaller=np.int64,  # the nodes to bound, or NONE. The root counts as a smaller child.
    larger=np.int64,
    is_subtracted=np.int64,  # whether the larger's histogram is its parent's minus the smaller's
)
CHOICE = _record(  # a list of features
    count=np.int64,
    n_dense=np.int64,  # which come first
    n_bundles=np.int64,  # of those, in the tree's list
)

STATUS = _record(
    n_nodes=np.int64,
    n_tests=np.int64,
    n_terms=np.int64,
    n_leaves=np.int64,
    n_kept_tests=np.int64,  # of the nodes that are split
    n_kept_terms=np.int64,  # of those tests
    n_kept_outputs=np.int64,
    n_features=np.int64,  # that this tree may use
    stack_size=np.int64,
    heap_size=np.int64,
    n_free_histograms=np.int64,
    ready=np.int64,  # the node to split next, or NONE
    awaits_bounds=np.int64,  # the root or the first of two children, if their gain bounds are due; else NONE
    samples_end=np.int64,  # of the part of `Samples` that is in use
    least_noise_gain=np.float64,  # for each category of a split; 0 except in a boosted classifier
    settled_weight=np.float64,  # in finished leaves
    has_unit_weights=np.bool_,  # every sample's is 1, wherever it may move, so they need no moving and no summing
)
