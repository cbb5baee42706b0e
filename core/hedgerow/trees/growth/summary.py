"""A node's totals, its impurity, and the answer that it gives as a leaf."""

import math

import numpy as np

from hedgerow.arrays import Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.lanes import LANES, lane_sum, load_quad, quad, splat, store_quad
from hedgerow.compiled.pointers import skip
from hedgerow.trees.growth.absolute import running_errors
from hedgerow.trees.growth.chores import require_values
from hedgerow.trees.growth.criteria import best_answer, cell_score, least_weight, moments_of
from hedgerow.trees.growth.state import (
    ABSOLUTE_ERROR,
    GINI,
    NONE,
    SQUARE_SUM,
    SQUARED_ERROR,
    TARGET_SUM,
    WEIGHT,
    Growth,
)

_TIE = 1e-11  # gains within this share of the node's impurity are equal: rounding must not decide between them
_NEWTON_TIE = 1e-13  # the same for the sum of squares, which rows of almost no curvature inflate


@subroutine()
def summarise(growth: Growth, position: int) -> None:
    """Set `growth.here` and `growth.total` for a node, and write its answer just past the last term."""
    here, settings, node = growth.here[0], growth.settings, growth.nodes[position]
    here.start, here.size, here.lower, here.upper = node.start, node.size, node.lower, node.upper
    here.criterion, here.width, here.centre, here.unit = settings.criterion, LANES, 0.0, 1.0
    node.first_output = growth.status[0].n_terms
    if settings.n_classes:
        _count_classes(growth, node)
    else:
        output = growth.terms[node.first_output]
        output.value = _sum_steps(growth, node, position) if settings.newton else _sum_targets(growth, node)
        output.index, node.n_outputs = 0, 1
    node.weight, node.impurity, here.most_gain = growth.total[WEIGHT], here.impurity, here.impurity
    here.tolerance = _NEWTON_TIE * growth.total[SQUARE_SUM] if settings.newton else _TIE * here.impurity
    here.min_weight = least_weight(growth, node.weight)


@subroutine(inline=True)
def _count_classes(growth: Growth, node: Record) -> None:
    here, total, answers = growth.here[0], growth.total, skip(growth.terms, node.first_output)
    weights, targets = growth.weights, growth.targets
    entry, end, n_present, weight = node.start, node.start + node.size, 0, 0.0
    while entry < end:
        label, sums = targets[entry], splat(0.0)
        while entry + LANES <= end and targets[entry + LANES - 1] == label:
            sums += load_quad(weights, entry)
            entry += LANES
        class_weight = lane_sum(sums)
        while entry < end and targets[entry] == label:
            class_weight += weights[entry]
            entry += 1
        growth.class_slots[int(label)], growth.class_ends[n_present] = n_present, entry - node.start
        answers[n_present].index = int(label)
        total[LANES + n_present] = class_weight
        weight += class_weight
        n_present += 1
    for slot in range(n_present):
        answers[slot].value = total[LANES + slot] / weight
    node.n_outputs = here.n_present = n_present
    store_quad(total, 0, quad(weight, node.size, 0.0, 0.0))
    here.impurity = here.score = 0.0
    if n_present == 2 and here.criterion == GINI:
        # The Gini impurity of two classes is the variance of a target that differs between them by sqrt(2).
        step = answers[1].index - answers[0].index
        here.criterion, here.unit = SQUARED_ERROR, math.sqrt(2.0) / step
        here.centre = answers[0].index + step * answers[1].value
        here.impurity = 2.0 * total[LANES] * answers[1].value
    elif n_present > 1:
        store_quad(total, LANES + n_present, splat(0.0))
        here.width = LANES + (n_present + LANES - 1) // LANES * LANES
        here.score = cell_score(growth, total)
        here.impurity = -here.score


@subroutine(inline=True)
def _sum_targets(growth: Growth, node: Record) -> float:
    """Returns the mean, or under absolute error the median."""
    here, weights, targets = growth.here[0], growth.weights, growth.targets
    origin, sums = targets[node.start], splat(0.0)  # equal targets then sum to exactly zero
    for entry in range(node.start, node.start + node.size):
        sums += moments_of(weights[entry], targets[entry] - origin)
    weight, moment, squares = sums[WEIGHT], sums[TARGET_SUM], sums[SQUARE_SUM]
    store_quad(growth.total, 0, quad(weight, node.size, 0.0, 0.0))
    here.impurity = max(squares - moment * moment / weight, np.finfo(np.float64).eps * squares)
    here.centre, here.score = origin + moment / weight, 0.0
    if here.criterion != ABSOLUTE_ERROR or here.impurity == 0.0:
        return float(here.centre)
    for place in range(node.size):
        growth.keys[place] = place
    errors = skip(growth.reals, 2 * node.size)
    median = running_errors(growth, 0, node.size, 1, errors)
    here.impurity = errors[node.size - 1]
    return median


@subroutine(inline=True)
def _sum_steps(growth: Growth, node: Record, position: int) -> float:
    """Returns the Newton step of the whole node."""
    here, total, sums = growth.here[0], growth.total, splat(0.0)
    if node.survey != NONE:
        sums = load_quad(growth.survey.node_sums, position * LANES)
    else:
        require_values(growth, node)
        for entry in range(node.start, node.start + node.size):
            sums += moments_of(growth.weights[entry], growth.targets[entry])
    store_quad(total, 0, sums)
    total[WEIGHT] = max(sums[WEIGHT], 1e-300)  # a difference of sums may have rounded to nothing
    explained = sums[TARGET_SUM] * sums[TARGET_SUM] / total[WEIGHT]
    total[SQUARE_SUM] = max(sums[SQUARE_SUM], explained)
    here.impurity, here.score = total[SQUARE_SUM] - explained, cell_score(growth, total)
    return best_answer(growth, total)
