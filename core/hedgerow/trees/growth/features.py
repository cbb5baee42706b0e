"""The order in which a node tries the features, and those that it need not try."""

from hedgerow.arrays import Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.random import random_below
from hedgerow.trees.growth.state import Growth


@subroutine(inline=True)
def next_feature(growth: Growth, position: int) -> int:
    """The feature to try after `position` others: one step of a shuffle, where features are drawn at random."""
    features = growth.features
    if growth.settings.shuffle_features:
        other = position + random_below(growth.random_state, growth.status[0].n_features - position)
        features[position], features[other] = features[other], features[position]
    return int(features[position])


@subroutine(inline=True)
def move_to_front(growth: Growth, feature: int) -> None:
    """Ties then go to a feature that has lately been useful, rather than to whichever column comes first."""
    features, position, carried = growth.features, 0, feature
    while features[position] != feature:
        features[position], carried = carried, features[position]
        position += 1
    features[position] = carried


@subroutine(inline=True)
def note_constant(growth: Growth, node: Record, feature: int) -> None:
    """It stays so in every node below. Only depth-first growth keeps the path that tells which those are."""
    if growth.settings.max_leaves == 0:
        constant = growth.constants[feature]
        constant.depth, constant.node = node.depth, growth.path[node.depth]


@subroutine(inline=True)
def is_constant(growth: Growth, node: Record, feature: int) -> bool:
    constant = growth.constants[feature]
    return bool((constant.depth < node.depth) & (growth.path[constant.depth] == constant.node))
