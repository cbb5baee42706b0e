"""Packing the bins of dense features, so that one load serves many histograms and one addition several.

A *bundle* is a run of features whose bins fit one byte together, as the digits of a number: the first is the lowest.
Samples are added once, to the bundle's *joint histogram*, whose margins are then the features' own histograms. A
feature of many bins is a bundle by itself. Up to eight bundles form a *block*, which has one word for each row.

The bundles are dealt to the parts in turn. What is summed in what order depends only on the bundles, not on the parts.
"""

from hedgerow.arrays import Array, Floats, Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.compiled.simd import LANES, load_quad, splat, store_quad
from hedgerow.trees.growth.binning.table import RankedTable

BLOCK_BUNDLES = 8
_PACKED_ROWS = 2048  # whose words stay in the nearest cache


@subroutine(inline=True)
def count_digits(column: Record) -> int:
    """The bins that occur in a feature."""
    return int(column.n_bins + column.has_missing)


@subroutine()
def form_bundles(table: RankedTable, features: Array, n_features: int, max_joint_bins: int, starts: Array) -> int:
    """Note in `starts` where among the `features` each bundle starts, and then their end. Returns their number."""
    n_bundles, n_joint_bins = 0, max_joint_bins + 1
    for position in range(n_features):
        n_digits = count_digits(table.features[features[position]])
        n_joint_bins *= n_digits
        if n_joint_bins > max_joint_bins:
            starts[n_bundles], n_joint_bins = position, n_digits
            n_bundles += 1
    starts[n_bundles] = n_features
    return n_bundles


@subroutine(inline=True)
def count_blocks(n_bundles: int, n_parts: int, part: int) -> int:
    """The blocks of one part."""
    return (n_bundles - part + BLOCK_BUNDLES * n_parts - 1) // (BLOCK_BUNDLES * n_parts)


@subroutine(inline=True)
def block_bundles(n_bundles: int, n_parts: int, part: int, block: int) -> tuple[int, int]:
    """The first bundle of a part's block, and how many it has. They lie `n_parts` apart."""
    n_own, n_blocks = (n_bundles - part + n_parts - 1) // n_parts, count_blocks(n_bundles, n_parts, part)
    first, end = block * n_own // n_blocks, (block + 1) * n_own // n_blocks
    return part + first * n_parts, end - first


@subroutine()
def pack_block(table: RankedTable, features: Array, starts: Array, step: int, count: int, words: Array) -> None:
    """Put the bundle that starts at `starts[k * step]` into byte k of `words`, (n_rows,), for each k below `count`."""
    for first in range(0, table.n_rows, _PACKED_ROWS):
        own_words, n_rows = skip(words, first), min(_PACKED_ROWS, table.n_rows - first)
        for row in range(n_rows):
            own_words[row] = 0
        for member in range(count):
            unit = 1
            for position in range(starts[member * step], starts[member * step + 1]):
                bins = skip(table.bins, table.features[features[position]].first_cell + first)
                for row in range(n_rows):
                    own_words[row] += (bins[row] * (unit & 0xFF)) << (8 * member)
                unit *= count_digits(table.features[features[position]])


@subroutine(inline=True)
def take_margin(joint: Floats, n_lower: int, n_digits: int, out: Floats) -> None:
    """Sum a joint histogram (n_digits, n_lower) of quads by its highest digit into `out`, and by the rest in place.

    All but its first line is left zero. Two lines are read at a time, so that their sums overlap.
    """
    width, zero = n_lower * LANES, splat(0.0)
    first_sums = second_sums = zero
    for slot in range(0, width, LANES):
        first_sums += load_quad(joint, slot)
    store_quad(out, 0, first_sums)
    for digit in range(1, n_digits, 2):
        line, has_second = skip(joint, digit * width), digit + 1 < n_digits
        first_sums = second_sums = zero
        for slot in range(0, width, LANES):
            first, second = load_quad(line, slot), zero
            store_quad(line, slot, zero)
            if has_second:
                second = load_quad(line, width + slot)
                store_quad(line, width + slot, zero)
            store_quad(joint, slot, load_quad(joint, slot) + (first + second))
            first_sums, second_sums = first_sums + first, second_sums + second
        store_quad(out, digit * LANES, first_sums)
        if has_second:
            store_quad(out, (digit + 1) * LANES, second_sums)
