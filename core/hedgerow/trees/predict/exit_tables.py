"""One row through trees that are all crown, by looking up the masks that `quickscorer` computes test by test.

All the tests on one feature treat a row alike for as long as its value has the same *outcome*: it lies between the same
two thresholds, is the same category, or is missing. So the exits that those tests leave open are listed in advance. A
row then costs one search for each feature, and one AND for each feature and each *line* of 16 trees' masks.

Each *section* of 256 trees has thresholds of its own, so that the table grows only in proportion to the trees.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.allocation import aligned
from hedgerow.arrays import Array
from hedgerow.compiled.bits import select
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.matrix import View, cell_at
from hedgerow.compiled.pinned import Pinned
from hedgerow.compiled.pointers import local_words, refer, skip
from hedgerow.compiled.sorting import last_at_most
from hedgerow.trees.predict.categories import category_of, goes_right
from hedgerow.trees.predict.exit_masks import LINE_MASKS, clear_by_line, first_exit
from hedgerow.trees.predict.packing import INFO, NODE_WORDS, SIGN, THRESHOLD, PackedTrees, column_of, number_key

SECTION_TREES = 256
_SECTION_WORDS, _LINE_WORDS = SECTION_TREES // 2, LINE_MASKS // 2  # of masks
_MOST_SEARCHES = 256  # in a section
_MOST_BYTES_PER_TREE = 16_384  # of lines; only features with hundreds of categories need more
_SEARCH_COST, _LINE_COST = 4.0, 1.2  # the times of a search and of an AND, in steps of a traversal

_TEST = np.dtype([(name, np.int64) for name in ("section", "slot", "threshold", "tree", "kept", "is_missing_right")])
_SEARCH = np.dtype([("slot", np.int64), ("first", np.int64), ("missing", np.int64)])


class ExitTable(NamedTuple):
    """Empty where traversal is the quicker way."""

    search_starts: Array = np.empty(0, np.int64)  # for each section, and then the number of searches
    searches: Array = np.empty(0, _SEARCH)  # by section and slot: the slot's first outcome, and its last
    least_keys: Array = np.empty(0, np.int64)  # for each outcome of a number, with the sign bit inverted
    line_starts: Array = np.empty((0, 0), np.int32)  # (n_outcomes, n_lines): where in `masks` each line is
    n_lines: int = 0  # of a section
    masks: Array = np.empty(0, np.int32)  # the first line clears nothing


def exit_table(packed: PackedTrees) -> ExitTable:
    if not len(tests := _sorted_tests(packed)):
        return ExitTable()
    n_trees = len(packed.roots)
    n_lines = -(-min(n_trees, SECTION_TREES) // LINE_MASKS)
    firsts = np.flatnonzero(np.diff(tests["section"] * packed.second_slots + tests["slot"], prepend=-1))
    search_starts = np.searchsorted(tests["section"][firsts], np.arange(-(-n_trees // SECTION_TREES) + 1))
    n_unordered = int((packed.category_counts[tests["slot"][firsts]] + 1).sum())  # categories and missing values
    n_masks = LINE_MASKS * (1 + len(tests) + n_unordered * n_lines)
    is_slower = len(firsts) * (_SEARCH_COST + n_lines * _LINE_COST) > n_trees * (packed.median_depth + 2)
    is_large = 4 * n_masks > min(_MOST_BYTES_PER_TREE * n_trees, 2**32)
    if is_slower or is_large or np.diff(search_starts).max() > _MOST_SEARCHES:
        return ExitTable()
    most_outcomes = len(tests) + len(firsts) + n_unordered
    searches, least_keys = np.empty(len(firsts), _SEARCH), np.zeros(most_outcomes, np.int64)
    line_starts = np.zeros((most_outcomes, n_lines), np.int32)
    table = ExitTable(search_starts, searches, least_keys, line_starts, n_lines, np.empty(n_masks, np.int32))
    n_masks = _fill(Pinned(packed).reference, tests, np.append(firsts, len(tests)), Pinned(table).reference)
    masks, n_outcomes = aligned(n_masks, np.int32), searches["missing"][-1] + 1
    masks[:] = table.masks[:n_masks]
    return table._replace(
        least_keys=least_keys[:n_outcomes].copy(), line_starts=line_starts[:n_outcomes].copy(), masks=masks
    )


def _sorted_tests(packed: PackedTrees) -> Array:
    """By section, slot and threshold."""
    crowns = packed.crowns
    trees, positions = np.nonzero(np.arange(crowns.width) < crowns.n_exits[:, None] - 1)
    items, tests = crowns.items[trees, positions], np.empty(len(trees), _TEST)
    thresholds, infos = packed.nodes[items["place"], THRESHOLD], packed.nodes[items["place"], INFO]
    tests["section"], tests["tree"] = np.divmod(trees, SECTION_TREES)
    tests["slot"], tests["is_missing_right"] = infos & (packed.second_slots - 1), infos & packed.second_slots == 0
    tests["threshold"], tests["kept"] = thresholds, items["kept"]
    return tests[np.lexsort((thresholds ^ SIGN, tests["slot"], tests["section"]))]


@kernel()
def _fill(packed: PackedTrees, tests: Array, test_starts: Array, table: ExitTable) -> int:
    """Write the searches, their outcomes and their lines. Returns how many masks there are."""
    for mask in range(LINE_MASKS):
        table.masks[mask] = -1
    n_masks, outcome = LINE_MASKS, 0
    for position in range(len(table.searches)):
        search, own = table.searches[position], refer(tests[test_starts[position] : test_starts[position + 1]])
        search.slot, search.first = own[0].slot, outcome
        n_categories = packed.category_counts[search.slot]
        if n_categories == 0:
            outcome, n_masks = _add_numbers(table, own, outcome, n_masks)
        for category in range(n_categories + 1):  # the last is the missing value, which is all that a number has left
            first_own = n_masks
            for place in range(len(own)):
                test = own[place]
                if goes_right(packed.wide, test.threshold, category) if n_categories else test.is_missing_right:
                    n_masks = _apply(table, outcome, test.tree, test.kept, first_own, n_masks)
            outcome += 1
        search.missing = outcome - 1
    return n_masks


@subroutine(inline=True)
def _add_numbers(table: ExitTable, tests: Array, outcome: int, n_masks: int) -> tuple[int, int]:
    """An outcome below all the thresholds, and one above each, which starts with the lines of the one before it.

    Returns the numbers of outcomes and of masks.
    """
    first_own = n_masks
    for place in range(len(tests)):
        test = tests[place]
        if place == 0 or test.threshold != tests[place - 1].threshold:
            outcome, first_own = outcome + 1, n_masks
            table.least_keys[outcome] = (test.threshold ^ SIGN) + 1
            for line in range(outcome * table.n_lines, (outcome + 1) * table.n_lines):
                table.line_starts[line] = table.line_starts[line - table.n_lines]
        n_masks = _apply(table, outcome, test.tree, test.kept, first_own, n_masks)
    return outcome + 1, n_masks


@subroutine()
def _apply(table: ExitTable, outcome: int, tree: int, kept: int, first_own: int, n_masks: int) -> int:
    """Leave only the `kept` exits of a tree open to an outcome. Returns the number of masks.

    The masks before `first_own` are other outcomes' too, so such a line is copied first.
    """
    line = outcome * table.n_lines + tree // LINE_MASKS
    if table.line_starts[line] < first_own:
        for mask in range(LINE_MASKS):
            table.masks[n_masks + mask] = table.masks[table.line_starts[line] + mask]
        table.line_starts[line], n_masks = n_masks, n_masks + LINE_MASKS
    table.masks[table.line_starts[line] + tree % LINE_MASKS] &= kept
    return n_masks


@subroutine(inline=True)
def find_leaves(
    table: ExitTable, packed: PackedTrees, row: View, first_tree: int, n_trees: int, reached: Array
) -> None:
    """For the section that starts with this tree, write each leaf's place as a traversal's cursor would have it."""
    section, outcomes = first_tree // SECTION_TREES, local_words(_MOST_SEARCHES)
    searches = skip(table.searches, table.search_starts[section])
    n_searches = table.search_starts[section + 1] - table.search_starts[section]
    for position in range(n_searches):
        search = searches[position]
        value = cell_at(row, 0, column_of(row, packed.used, search.slot))
        if packed.category_counts[search.slot] > 0:
            outcome = search.first + category_of(value, search.missing - search.first)
        else:
            outcome = last_at_most(table.least_keys, search.first, search.missing - 1, number_key(value) ^ SIGN)
            outcome = select(value == value, outcome, search.missing)
        outcomes[position] = outcome * table.n_lines
    masks = local_words(_SECTION_WORDS)
    for line in range((n_trees + LINE_MASKS - 1) // LINE_MASKS):
        own_masks, line_starts = local_words(_LINE_WORDS), skip(table.line_starts, line)
        for word in range(_LINE_WORDS):
            own_masks[word] = -1
        for position in range(n_searches):
            clear_by_line(own_masks, table.masks, line_starts[outcomes[position]])
        for word in range(_LINE_WORDS):
            masks[line * _LINE_WORDS + word] = own_masks[word]
    for tree in range(n_trees):
        reached[tree] = NODE_WORDS * (packed.starts[first_tree + tree] + first_exit(masks, tree))
