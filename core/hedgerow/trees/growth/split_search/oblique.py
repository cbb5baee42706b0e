"""Splits on a linear combination of numeric features.

The direction is a ridge logistic regression (Newton's method) on standardised features: of the heaviest class
against the rest, or of the target scaled to [0, 1]. Its first step is least squares, which for two classes is
Fisher's discriminant; the later ones close in on a separating plane. The threshold along that direction is then
chosen exactly, by the tree's criterion.
"""

import math

import numpy as np

from hedgerow.arrays import Floats, Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import local_words, skip
from hedgerow.compiled.simd import LANES, lane_sum, load_quad, splat, store_quad
from hedgerow.compiled.sorting import KEY_SHIFT, argsort
from hedgerow.trees.growth.binning.table import value_at
from hedgerow.trees.growth.decimals import round_significant
from hedgerow.trees.growth.records import DESIGN_SIZE, HESSIAN_WIDTH, LINEAR, MAX_LINEAR_TERMS
from hedgerow.trees.growth.split_search.sorted_scan import search_keys, sort_keys
from hedgerow.trees.growth.state import Growth

_NEWTON_STEPS = 16
_BLOCK_ROWS = 64  # of the design matrix, which stay in the fastest cache
_MISSING_KEY = 1 << 30


@subroutine()
def search_linear(growth: Growth, candidate: Record, n_tried: int) -> int:
    """Fit a direction on the best numeric features among those tried, and cut along it. Returns its length.

    Leaves the `features`, their `coefficients` and the samples' `projections` in `growth.oblique`, and the samples in
    order in `sorting.keys`. A sample that lacks any of the features has no projection, and counts as missing.
    """
    current, keys = growth.current[0], growth.sorting.keys
    n_terms = _choose_features(growth, n_tried)
    if n_terms < 2:
        return n_terms
    _fit_direction(growth, n_terms, _fill_design(growth, n_terms))
    coefficients, projected = growth.oblique.coefficients, growth.oblique.projections
    lowest, highest = np.inf, -np.inf
    for offset in range(current.size):
        total = 0.0
        for term in range(n_terms):
            value = value_at(growth.table, growth.oblique.features[term], growth.samples.rows[current.start + offset])
            total += coefficients[term] * value
        projected[offset] = total
        if total == total:
            lowest, highest = min(lowest, total), max(highest, total)
    if 0.0 < highest - lowest < np.inf:
        for offset in range(current.size):
            share = (projected[offset] - lowest) / (highest - lowest)
            key = int(share * (_MISSING_KEY - 1)) if share == share else _MISSING_KEY
            keys[offset] = (key << KEY_SHIFT) | offset
        candidate.kind, candidate.n_listed = LINEAR, n_terms
        search_keys(growth, candidate, sort_keys(growth, _MISSING_KEY))
    return n_terms


@subroutine(inline=True)
def _choose_features(growth: Growth, n_tried: int) -> int:
    """List the numeric features of highest gain, at most one for every three samples. Returns how many."""
    for position in range(n_tried):
        growth.oblique.negated_gains[position] = -growth.candidates[position].gain
    argsort(growth.oblique.negated_gains, n_tried, growth.oblique.by_gain)
    chosen, n_terms = growth.oblique.features, 0
    for position in range(n_tried):
        candidate = growth.candidates[growth.oblique.by_gain[position]]
        is_usable = candidate.gain > -np.inf and growth.table.features[candidate.feature].n_categories == 0
        if is_usable and n_terms < min(MAX_LINEAR_TERMS, growth.current[0].size // 3):
            hole = n_terms
            while hole > 0 and chosen[hole - 1] > candidate.feature:
                chosen[hole] = chosen[hole - 1]
                hole -= 1
            chosen[hole] = candidate.feature
            n_terms += 1
    return n_terms


@subroutine(inline=True)
def _fill_design(growth: Growth, n_terms: int) -> int:
    """Fill the design matrix with rows of (standardised features, 1, weight, response). Returns how many."""
    current, means, spreads = growth.current[0], growth.oblique.means, growth.oblique.spreads
    width = n_terms + 3
    n_sampled: int = min(current.size, DESIGN_SIZE // width)
    design = growth.oblique.design
    weights = skip(growth.samples.weights, current.start)
    targets = skip(growth.samples.targets, current.start)
    lowest, highest, heaviest, weight = np.inf, -np.inf, 0, 0.0
    for slot in range(current.n_present if growth.settings.n_classes else 0):
        if growth.stats.total[LANES + slot] > growth.stats.total[LANES + heaviest]:
            heaviest = slot
    for offset in range(current.size):
        lowest, highest = min(lowest, targets[offset]), max(highest, targets[offset])
    for taken in range(n_sampled):
        offset, row = taken * current.size // n_sampled, skip(design, taken * width)
        for term in range(n_terms):
            row[term] = value_at(
                growth.table, growth.oblique.features[term], growth.samples.rows[current.start + offset]
            )
        row[n_terms], row[n_terms + 1] = 1.0, weights[offset]
        weight += weights[offset]
        if growth.settings.n_classes:
            row[n_terms + 2] = growth.classes.slots[int(targets[offset])] == heaviest
        else:
            row[n_terms + 2] = (targets[offset] - lowest) / (highest - lowest)
    for taken in range(n_sampled):
        design[taken * width + n_terms + 1] *= n_sampled / weight
    for term in range(n_terms):
        means[term], spreads[term] = _standardise(skip(design, term), n_sampled, width)
    design[n_sampled * width] = 0.0  # the last row's last quad may reach it
    return n_sampled


@subroutine()
def _standardise(column: Floats, size: int, stride: int) -> tuple[float, float]:
    """Give a column mean 0 and variance 1, with 0 for missing values. Returns the mean and deviation that it had."""
    count = mean = squares = 0.0
    for position in range(0, size * stride, stride):
        if column[position] == column[position]:
            count += 1.0
            deviation = column[position] - mean
            mean += deviation / count
            squares += deviation * (column[position] - mean)
    spread = math.sqrt(squares / count) if squares > 0.0 else np.inf
    for position in range(0, size * stride, stride):
        column[position] = (column[position] - mean) / spread if column[position] == column[position] else 0.0
    return mean, spread


@subroutine(inline=True)
def _fit_direction(growth: Growth, n_terms: int, n_sampled: int) -> None:
    """Fit the coefficients, and leave them in the features' own units, with the most influential one 1."""
    design, spreads, size = growth.oblique.design, growth.oblique.spreads, n_terms + 1
    coefficients, step, hessian = growth.oblique.coefficients, growth.oblique.step, growth.oblique.hessian
    ridge = 100.0 * n_terms / n_sampled**2 + 1e-6  # firm on a few rows; on many, weak enough to separate them
    for term in range(HESSIAN_WIDTH):
        coefficients[term] = 0.0
    for _ in range(_NEWTON_STEPS):
        for term in range(size):
            step[term] = -ridge * coefficients[term]
            for other in range(term + 1):
                hessian[term * HESSIAN_WIDTH + other] = ridge * (other == term)
        for first in range(0, n_sampled, _BLOCK_ROWS):
            _add_derivatives(growth, skip(design, first * (size + 2)), min(_BLOCK_ROWS, n_sampled - first), size)
        if not 1e-3 * n_terms < _solve_and_add(hessian, step, coefficients, size) < np.inf:
            break
    leading = 0
    for term in range(n_terms):
        if abs(coefficients[term]) > abs(coefficients[leading]):
            leading = term
    scale = spreads[leading] / coefficients[leading]
    for term in range(n_terms):
        coefficient = coefficients[term] * scale / spreads[term]
        coefficients[term] = round_significant(coefficient, 6) if abs(coefficient) < np.inf else 0.0


@subroutine(inline=True)
def _add_derivatives(growth: Growth, design: Floats, n_rows: int, size: int) -> None:
    """Add some rows of the design matrix to the gradient and to the Hessian, in tiles of four by four.

    What spills past `size` or over the diagonal is never read. The `projections` are free to hold the curvatures.
    """
    oblique, starts, n_curved = growth.oblique, local_words(_BLOCK_ROWS), 0
    coefficients, gradient, curvatures = oblique.coefficients, oblique.step, oblique.projections
    for start in range(0, n_rows * (size + 2), size + 2):
        row, margins = skip(design, start), splat(0.0)
        for term in range(0, size, LANES):
            margins += load_quad(coefficients, term) * load_quad(row, term)
        probability = 1.0 / (1.0 + math.exp(-lane_sum(margins)))
        residual, curvature = row[size] * (row[size + 1] - probability), row[size] * probability * (1.0 - probability)
        if abs(residual) + curvature > 1e-9:
            starts[n_curved], curvatures[n_curved], n_curved = start, curvature, n_curved + 1
            for term in range(0, size, LANES):
                store_quad(gradient, term, load_quad(gradient, term) + residual * load_quad(row, term))
    for term in range(0, size, LANES):
        for other in range(0, term + 1, LANES):
            first = second = third = fourth = splat(0.0)
            for curved in range(n_curved):
                own = skip(design, starts[curved] + term)
                scaled = curvatures[curved] * load_quad(design, starts[curved] + other)
                first, second = first + own[0] * scaled, second + own[1] * scaled
                third, fourth = third + own[2] * scaled, fourth + own[3] * scaled
            for line, sums in enumerate((first, second, third, fourth)):
                place = (term + line) * HESSIAN_WIDTH + other
                store_quad(oblique.hessian, place, load_quad(oblique.hessian, place) + sums)


@subroutine()
def _solve_and_add(lower: Floats, right: Floats, total: Floats, size: int) -> float:
    """total += inverse(A) right, by Cholesky's method on A's `lower` triangle. Returns right' inverse(A) right.

    `lower` is (size, HESSIAN_WIDTH). It and `right` are overwritten.
    """
    decrement = 0.0
    for row in range(size):
        for column in range(row + 1):
            rest = lower[row * HESSIAN_WIDTH + column]
            for inner in range(column):
                rest -= lower[row * HESSIAN_WIDTH + inner] * lower[column * HESSIAN_WIDTH + inner]
            diagonal = column * HESSIAN_WIDTH + column
            lower[row * HESSIAN_WIDTH + column] = math.sqrt(rest) if column == row else rest / lower[diagonal]
        for inner in range(row):
            right[row] -= lower[row * HESSIAN_WIDTH + inner] * right[inner]
        right[row] /= lower[row * HESSIAN_WIDTH + row]
        decrement += right[row] * right[row]
    for row in range(size - 1, -1, -1):
        for inner in range(row + 1, size):
            right[row] -= lower[inner * HESSIAN_WIDTH + row] * right[inner]
        right[row] /= lower[row * HESSIAN_WIDTH + row]
        total[row] += right[row]
    return decrement
