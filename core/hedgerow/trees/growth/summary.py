"""A node's totals, its impurity, and the answer that it gives as a leaf."""

import math

import numpy as np

from hedgerow.arrays import Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.lanes import LANES, quad, splat, store_quad
from hedgerow.compiled.pointers import skip
from hedgerow.trees.growth.absolute import running_errors
from hedgerow.trees.growth.criteria import best_answer, cell_score
from hedgerow.trees.growth.state import ABSOLUTE_ERROR, GINI, SQUARED_ERROR, WEIGHT, Growth

_TIE = 1e-11  # gains within this share of the node's impurity are equal: rounding must not decide between them
_LEAST_SIDE = 1e-13  # a side lighter than this share of the node is lost in the rounding of total - other side


@subroutine()
def summarise(growth: Growth, node: Record) -> None:
    """Set `growth.here` and `growth.total` for a node, and write its answer just past the last term."""
    here, settings = growth.here[0], growth.settings
    here.start, here.size, here.lower, here.upper = node.start, node.size, node.lower, node.upper
    here.criterion, here.width, here.centre, here.unit = settings.criterion, LANES, 0.0, 1.0
    node.first_output = growth.status[0].n_terms
    if settings.n_classes:
        _count_classes(growth, node)
    else:
        _sum_targets(growth, node)
    node.weight, node.impurity = growth.total[WEIGHT], here.impurity
    here.tolerance = _TIE * (abs(here.score) if settings.newton else here.impurity)
    here.min_weight = max(settings.min_leaf_weight * (1.0 - 1e-9), _LEAST_SIDE * node.weight)


@subroutine(inline=True)
def _count_classes(growth: Growth, node: Record) -> None:
    here, total, answers = growth.here[0], growth.total, skip(growth.terms, node.first_output)
    weights, targets = growth.weights, growth.targets
    entry, end, n_present, weight = node.start, node.start + node.size, 0, 0.0
    while entry < end:
        label, class_weight = targets[entry], 0.0
        while entry < end and targets[entry] == label:
            class_weight += weights[entry]
            entry += 1
        growth.class_slots[int(label)] = n_present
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
def _sum_targets(growth: Growth, node: Record) -> None:
    here, weights, targets = growth.here[0], growth.weights, growth.targets
    origin = 0.0 if growth.settings.newton else targets[node.start]  # equal targets then sum to exactly zero
    sums = splat(0.0)
    for entry in range(node.start, node.start + node.size):
        offset = targets[entry] - origin
        moment = weights[entry] * offset
        sums += quad(weights[entry], moment, moment * offset, 0.0)
    weight, moment, squares = sums[0], sums[1], sums[2]
    here.impurity = max(squares - moment * moment / weight, np.finfo(np.float64).eps * squares)
    if growth.settings.newton:
        store_quad(growth.total, 0, quad(weight, node.size, moment, 0.0))
        here.impurity *= here.impurity > 1e-12 * squares
        answer, here.score = best_answer(growth, growth.total), cell_score(growth, growth.total)
    else:
        store_quad(growth.total, 0, quad(weight, node.size, 0.0, 0.0))
        answer = here.centre = origin + moment / weight
        here.score = 0.0
    if here.criterion == ABSOLUTE_ERROR and here.impurity > 0.0:
        for place in range(node.size):
            growth.keys[place] = place
        errors = skip(growth.reals, 2 * node.size)
        answer = running_errors(growth, 0, node.size, 1, errors)
        here.impurity = errors[node.size - 1]
    output = growth.terms[node.first_output]
    output.index, output.value, node.n_outputs = 0, answer, 1
