"""The features that a boosted tree and each of its nodes may use.

`boosting.chosen` has three lists: rows 0 and 1 for two children, and TREE_ROW for the tree. Each keeps the order of
`FeatureLayout.order`, so its dense features come first.
"""

from hedgerow.arrays import Array, Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.compiled.random import random_below
from hedgerow.compiled.simd import LANES
from hedgerow.trees.growth.boosting.bundles import form_bundles
from hedgerow.trees.growth.boosting.layout import count_slots
from hedgerow.trees.growth.records import DENSE, NONE, TREE_ROW
from hedgerow.trees.growth.state import Growth


@subroutine(inline=True)
def chosen_features(growth: Growth, row: int) -> Array:
    """One of the three lists. `boosting.choices[row]` has its length."""
    return skip(growth.boosting.chosen, row * (len(growth.table.features) + 1))


@subroutine(inline=True)
def choose_tree_features(growth: Growth) -> None:
    """Draw the tree's features, bundle the dense ones, and place their histograms part by part."""
    boosting, layout, choice = growth.boosting, growth.boosting.layout, growth.boosting.choices[TREE_ROW]
    if choice.count == len(layout.order):
        return  # an earlier tree has taken all, and so does this one
    _draw(growth, layout.order, len(layout.order), growth.settings.max_tree_features, TREE_ROW)
    features, starts = chosen_features(growth, TREE_ROW), bundle_starts(growth, True)
    choice.n_bundles = form_bundles(growth.table, features, choice.n_dense, layout.max_joint_bins, starts)
    start = layout.part_starts[len(layout.part_starts) - 1]
    for part in range(boosting.n_parts):
        for bundle in range(part, choice.n_bundles, boosting.n_parts):
            for position in range(starts[bundle], starts[bundle + 1]):
                boosting.feature_starts[features[position]] = start
                start += count_slots(growth.table.features[features[position]]) * LANES
    if choice.count < len(layout.order):
        for row in range(TREE_ROW):
            _clear_node_features(growth, row)


@subroutine(inline=True)
def bundle_starts(growth: Growth, is_packed: bool) -> Array:
    """Where each bundle starts in the tree's list; or, for features that are not packed, in any list."""
    return skip(growth.boosting.bundle_starts, is_packed * (len(growth.table.features) + 1))


@subroutine()
def choose_node_features(growth: Growth, node: Record, row: int) -> None:
    """Draw a node's features among the tree's that may interact with those above it, and flag them in `is_chosen`."""
    boosting, first_flag = growth.boosting, row * len(growth.table.features)
    own, features = chosen_features(growth, row), chosen_features(growth, TREE_ROW)
    count = boosting.choices[TREE_ROW].count
    if boosting.choices[row].count == count and len(boosting.open_groups) == 0:
        return  # an earlier node has taken all, and so does this one
    _clear_node_features(growth, row)
    if len(boosting.open_groups) > 0:
        features, count = own, _list_interacting(growth, node, own)
    _draw(growth, features, count, growth.settings.max_features, row)
    for position in range(boosting.choices[row].count):
        boosting.is_chosen[first_flag + own[position]] = True


@subroutine(inline=True)
def is_chosen(growth: Growth, node: Record, feature: int) -> bool:
    """Whether a node that is being bounded may use the feature. One that is too small to split has chosen none."""
    if node.size < growth.settings.min_samples_split:
        return False
    return bool(growth.boosting.is_chosen[node.bounds_row * len(growth.table.features) + feature])


@subroutine(inline=True)
def _clear_node_features(growth: Growth, row: int) -> None:
    """Empty a node's list, and its flags."""
    own, choice = chosen_features(growth, row), growth.boosting.choices[row]
    for position in range(choice.count):
        growth.boosting.is_chosen[row * len(growth.table.features) + own[position]] = False
    choice.count = choice.n_dense = 0


@subroutine(inline=True)
def _list_interacting(growth: Growth, node: Record, out: Array) -> int:
    """List the tree's features that share one group with all those tested above the node. Returns their number."""
    groups, open_groups = growth.boosting.groups, growth.boosting.open_groups
    n_words, ancestor = len(open_groups), node.parent
    for word in range(n_words):
        open_groups[word] = -1
    while ancestor != NONE:
        tested = growth.tree.tests[growth.tree.nodes[ancestor].first_test].feature
        for word in range(n_words):
            open_groups[word] &= groups[tested * n_words + word]
        ancestor = growth.tree.nodes[ancestor].parent
    features, count = chosen_features(growth, TREE_ROW), 0
    for position in range(growth.boosting.choices[TREE_ROW].count):
        shared = 0
        for word in range(n_words):
            shared |= open_groups[word] & groups[features[position] * n_words + word]
        out[count] = features[position]
        count += shared != 0
    return count


@subroutine()
def _draw(growth: Growth, features: Array, n_features: int, n_wanted: int, row: int) -> None:
    """Make a list of `n_wanted` of the features, by selection sampling (Knuth's Algorithm S). It may be `features`."""
    out, parts, count, n_dense = chosen_features(growth, row), growth.boosting.layout.parts, 0, 0
    for position in range(n_features):
        is_taken, feature = True, features[position]
        if n_wanted < n_features:
            is_taken = random_below(growth.random_state, n_features - position) < n_wanted - count
        out[count] = feature
        count += is_taken
        n_dense += is_taken & (parts[feature] == DENSE)
    choice = growth.boosting.choices[row]
    choice.count, choice.n_dense = count, n_dense
