"""All the memory of one growing tree, in parts by job. `memory.allocate` gives each array its size.

Compiled code takes a `Growth` by reference and its parts lie inside it, so `growth.samples.rows` costs one load (see
`hedgerow.compiled.pointers`). It indexes every array flat: the shapes below say how the items are ordered.
"""

from typing import NamedTuple

from hedgerow.arrays import Array, Floats
from hedgerow.trees.growth.binning.table import RankedTable
from hedgerow.trees.growth.settings import GrowthSettings


class GrowingTree(NamedTuple):
    """The tree so far, in the order of its growth. A node's children are consecutive."""

    max_children: int  # of any node
    nodes: Array  # NODE records
    tests: Array  # TEST records
    terms: Array  # TERM records
    export_order: Array  # the nodes, breadth first, once the tree is finished


class Frontier(NamedTuple):
    """The nodes that are neither split nor finished."""

    stack: Array  # nodes whose best split is yet to be found
    path: Array  # depth first: the current node and its ancestors, by depth
    heap_gains: Floats  # best first: a max-heap of the nodes whose split is known
    heap_nodes: Array


class Samples(NamedTuple):
    """Parallel arrays, in which every node owns a range for its samples and a spare range of the same length.

    The ranges of unfinished nodes never overlap. With gain bounds, the items from 2 n_rows on hold all the rows in the
    table's order, and never move.
    """

    rows: Array
    weights: Floats
    targets: Floats  # a number, or a class
    branches: Array  # where each sample goes, once its node has a test
    bins: Array  # of the node's `gathered_feature`; or, while a node is split by `branches`, whether it goes right


class Features(NamedTuple):
    order: Array  # a permutation of the features that this tree may use; in boosting, those that the node tries
    monotonic: Array  # (n_features,) -1, 0 or 1
    constants: Array  # (n_features,) CONSTANT records
    methods: Array  # (n_features,) see `best_split.choose_methods`


class NodeStats(NamedTuple):
    """Stats of parts of the current node, each (width,)."""

    total: Floats
    missing: Floats  # the samples that lack the feature being searched
    known: Floats  # total - missing
    running: Floats  # the samples that a sorted scan has passed
    left: Floats  # the children of the split being scored
    right: Floats
    zero: Floats  # no samples; never written


class Classes(NamedTuple):
    """The classes that are present in the current node."""

    slots: Array  # (n_classes,) each class's position among those present
    ends: Array  # by that position, the offset at which the class's samples end


class Cuts(NamedTuple):
    """The cuts of the feature being searched. Cut i lies after group i."""

    left_stats: Floats  # (n_groups, width) sums of the groups up to and including each
    keys: Array  # (n_groups,) ascending
    scores: Floats  # (n_cuts,) both sides' together
    saved_stats: Floats  # (n_candidates, 2, width) to refine a coarse cut: those before its lower bin, and the missing


class Histograms(NamedTuple):
    """Histograms of a batch of features in the current node. All but `features` are zero between uses."""

    features: Array  # (BATCH,)
    moments: Floats  # (BATCH, HISTOGRAM_BINS, 4) the first quad of each bin's stats, or the weights of two classes
    classes: Floats  # (BATCH, HISTOGRAM_BINS, width - 4) and the rest
    occupied: Array  # (BATCH, MAX_BINS) flags


class Sorting(NamedTuple):
    keys: Array  # words of (key << 32) | offset
    spare: Array  # the radix sort's second buffer
    buckets: Array  # and its counts
    # For an unranked number, and so empty unless the tree is boosted
    rows: Array  # of the samples to sort
    values: Floats  # theirs
    order: Array  # their positions, by ascending value
    distinct: Floats  # the value of each key


class Categories(NamedTuple):
    stats: Floats  # (n_groups, width) of each category present, for the feature being searched
    by_rank: Floats  # (n_ranks, width) the same while more categories than bins are summed; zero between uses
    is_present: Array  # (n_ranks,) flags, likewise
    means: Floats  # (n_groups,) each one's mean target, or share of some classes
    order: Array  # (n_groups,) the groups by ascending mean
    place_of_rank: Array  # each category's place in that order
    ranks: Array  # from each feature's `category_start`: the categories present
    branches: Array  # and their branches under the feature's candidate
    branch_of_rank: Array  # the same by rank, for the test being applied


class RandomCuts(NamedTuple):
    candidates: Array  # (BATCH,) positions of the candidates whose threshold is drawn
    bins: Array  # (BATCH, n_rows + PADDING) for each of those, the bins of the node's samples


class SmallNodes(NamedTuple):
    """Each is (SMALL_NODE,). The samples are padded to whole octets by copies of the first that weigh nothing."""

    bin_places: Array  # of each sample's row, in the bins that `bins_for` gives
    rank_places: Array  # and in the table's ranks
    weights: Floats
    counts: Floats  # 1 for each sample
    moments: Floats  # each sample's weight times its centred target
    every_rank: Floats  # 0, 1, 2 and so on; never written
    orders: Floats  # (2 BATCH_ORDERS, ORDER_SIZE) one for each candidate of two batches: see `small_cuts`


class MedianBuffers(NamedTuple):
    """Each is (n_rows,), or empty under any other criterion."""

    low_targets: Floats  # a max-heap of the targets up to the running median
    low_offsets: Array
    negated_high_targets: Floats  # and one of those above it
    high_offsets: Array
    left_errors: Floats  # the least error of the first i + 1 samples in sorted order
    right_errors: Floats  # and of the last i + 1


class Oblique(NamedTuple):
    """The fit of a linear combination. Empty unless `GrowthSettings.oblique`."""

    negated_gains: Floats  # (n_candidates,)
    by_gain: Array  # (n_candidates,) the best first
    features: Array  # (n_terms,) ascending
    projections: Floats  # (size,) each sample's value of the combination, or NaN
    design: Floats  # (n_sampled, n_terms + 3) rows of standardised features, 1, weight and response
    hessian: Floats  # (n_terms + 1, HESSIAN_WIDTH), of which the lower triangle counts
    coefficients: Floats  # (n_terms + 1,) the intercept last
    step: Floats  # (n_terms + 1,) the gradient, and then Newton's step
    means: Floats  # (n_terms,)
    spreads: Floats  # (n_terms,) standard deviations


class FeatureLayout(NamedTuple):
    """What boosting works out once for a table (see `boosting.layout`). Nothing writes to it, so fits can share it."""

    n_parts: int  # that threads can fill at once
    sparse_cost: float  # of adding a sample to all the sparse features, where a dense one costs 1
    max_joint_bins: int  # of a bundle
    order: Array  # the features that are not constant: the dense, sparse and wide by their bins, then indicators
    positions: Array  # (n_features,) in `order`
    indicator_starts: Array  # (n_parts + 1,) of each part's indicators in `order`; the rare ones follow
    wide: Array  # the wide features
    parts: Array  # (n_features,) the part of a sparse or wide feature; else DENSE or INDICATOR
    common_bins: Array  # (n_features,)
    fixed_starts: Array  # (n_features,) in a histogram, of each feature that is not dense
    part_starts: Array  # (n_parts + 1,) of each part's such features in a histogram; only a 0 if there are none
    list_starts: Array  # (n_parts, n_rows + 1) in `lists`; empty if no feature is listed
    lists: Array  # for each part and row, the places in a histogram of its bins other than the common ones
    block_bins: Array  # (n_blocks, n_parts, n_rows) int64, in which byte k is the block's bundle k; or empty


class BoostingHistograms(NamedTuple):
    """The memory of `growth.boosting`."""

    n_parts: int  # of each task, one for each thread; 0 if the tree is not boosted
    min_bounded_size: int  # samples in a node that gets gain bounds
    min_kept_size: int  # samples in a node that keeps its histogram
    histogram_size: int
    shortlist_size: int
    joint_start: int  # in `histograms`
    packs_each_tree: bool  # each tree has other features, and its root packs their blocks
    layout: FeatureLayout
    block_bins: Array  # of the tree's dense features; empty where packing would not pay
    feature_starts: Array  # (n_features,) in a histogram
    choices: Array  # (3,) CHOICE records: for the smaller and the larger child, and for the tree
    chosen: Array  # (3, n_features + 1) their features
    bundle_starts: Array  # (2, n_features + 1) in a list of features: if each is a bundle by itself, and for the tree
    is_chosen: Array  # (2, n_features)
    groups: Array  # (n_features, n_words) a bit for each group of interacting features that a feature is in
    open_groups: Array  # (n_words,) those that hold every feature tested above a node; empty if all may interact
    histograms: Floats  # (n_kept, histogram_size), then each part's joint histograms, which are zero between uses
    free_histograms: Array  # a stack of indices into `histograms`
    node_sums: Floats  # (n_nodes, 4) each node's stats
    left_sums: Floats  # (n_nodes, 4) and those that its split sends left
    shortlists: Floats  # (n_parts, 2, shortlist_size) for the smaller and the larger child
    score_bounds: Floats  # (n_features,) of the current node's contenders
    is_contender: Array  # flags by position in the layout's order; zero between uses
    indicator_bins: Floats  # (3, 4) the whole histogram of the indicator being searched; the last quad stays zero
    task: Array  # one TASK
    shared_node: Array  # a copy of the NODE whose samples the task is about
    counts: Array  # (n_parts, PART_STEP) first, what each stretch of those has counted
    right_masks: Array  # a bit for each of them
    column: Array  # (n_rows,) the bins of a compressed feature; empty if there is none
    threads: Array  # the counters of a `spin_pool`


class Growth(NamedTuple):
    """Everything that the compiled steps read and write."""

    settings: GrowthSettings
    table: RankedTable
    status: Array  # one STATUS
    current: Array  # one CURRENT
    random_state: Array  # one uint64
    tree: GrowingTree
    frontier: Frontier
    samples: Samples
    features: Features
    # The search for the current node's split
    candidates: Array  # a CANDIDATE for each feature tried, and one for a linear combination
    stats: NodeStats
    classes: Classes
    cuts: Cuts
    histograms: Histograms
    sorting: Sorting
    categories: Categories
    random_cuts: RandomCuts
    small: SmallNodes
    absolute: MedianBuffers
    oblique: Oblique
    boosting: BoostingHistograms
