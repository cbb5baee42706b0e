"""The order in which a node tries the features, and those that it need not try."""

from hedgerow.arrays import Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.compiled.random import random_below
from hedgerow.trees.growth.state import Growth


@subroutine(inline=True)
def choose_features(growth: Growth, node: Record, first: int, count: int, n_drawn: int) -> int:
    """Put the next `count` features to try, at most 64, in `features.order` from `first` on.

    Returns a mask of those that are not known to be constant. In a tree that shuffles its features, the first `n_drawn`
    are steps of a Fisher-Yates shuffle.
    """
    features, n_left, may_vary = skip(growth.features.order, first), growth.status[0].n_features - first, 0
    position = 0
    while position < n_drawn * growth.settings.shuffle_features:
        other = position + random_below(growth.random_state, n_left - position)
        features[position], features[other] = features[other], features[position]
        position += 1
    position = 0
    while position < count:
        may_vary |= int(not _is_constant(growth, node, features[position])) << position
        position += 1
    return may_vary


@subroutine(inline=True)
def move_to_front(growth: Growth, feature: int) -> None:
    """Try this feature first from now on, so that ties go to a useful one rather than to the first column."""
    features, position, carried = growth.features.order, 0, feature
    while features[position] != feature:
        features[position], carried = carried, features[position]
        position += 1
    features[position] = carried


@subroutine(inline=True)
def note_constant(growth: Growth, node: Record, feature: int, has_one_value: bool) -> None:
    """Note that the feature has one value in this node, and so in every node below; or else that it has not.

    Only depth-first growth keeps the path that tells which nodes those are.
    """
    if growth.settings.max_leaves == 0:
        constant = growth.features.constants[feature]
        constant.depth, constant.node = node.depth, growth.frontier.path[node.depth] | (has_one_value - 1)  # or NONE


@subroutine(inline=True)
def _is_constant(growth: Growth, node: Record, feature: int) -> bool:
    """Whether the feature was found to have one value in an ancestor of the node."""
    constant = growth.features.constants[feature]
    return bool((constant.depth < node.depth) & (growth.frontier.path[constant.depth] == constant.node))
