"""Adding a tree to the raw scores. The grower knows the leaves of its own rows; all others go down by their bins."""

from hedgerow.arrays import Array, Floats, Record
from hedgerow.compiled.bits import low_bits, popcount, select, trailing_zeros
from hedgerow.compiled.byte_masks import PARTITION_WIDTH, partition_eight
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import refer, skip
from hedgerow.compiled.sorting import last_at_most
from hedgerow.ensembles.boosting.rounds.elementary import exp
from hedgerow.ensembles.boosting.rounds.row_samples import sampled_rows
from hedgerow.ensembles.boosting.rounds.state import SCORE_BLOCK, Rounds, ScoredRows
from hedgerow.ensembles.boosting.rounds.store import own_row, tree_at
from hedgerow.trees.growth.binning.table import MAX_BINS, RankedTable, column_bins, value_at
from hedgerow.trees.growth.state import Growth
from hedgerow.trees.model.tree import Tree
from hedgerow.trees.predict.general import branch_of, is_inner

_MAX_ODDS = 1e290  # so that neither a step nor a sum over the classes overflows
_BY_VALUE = 1 << PARTITION_WIDTH  # as a bin's side: each row's own value decides. It lands above a mask of eight.


@subroutine(inline=True)
def add_to_scores(rounds: Rounds, growth: Growth, place: Record, part: int, n_parts: int, thread: int) -> None:
    """For one part of the training rows and of the validation rows. No result depends on the parts."""
    tree, score = refer(tree_at(rounds, place)), place.number % rounds.n_scores
    training, validation, n_nodes = rounds.training, rounds.validation, 2 * place.n_leaves - 1
    n_sampled, n_own = rounds.status[0].n_sampled, training.n_rows // (SCORE_BLOCK * n_parts) + 1
    left_out, n_left_out = skip(sampled_rows(rounds), n_sampled), training.n_counted - n_sampled
    n_blocks, raw = n_own * n_parts, skip(training.scores, score * training.n_rows)
    for block in range(part * n_own, (part + 1) * n_own):
        first_row, end_row = block * training.n_rows // n_blocks, (block + 1) * training.n_rows // n_blocks
        for position in range(n_nodes):
            node = growth.tree.nodes[growth.tree.export_order[position]]
            if node.n_children == 0:
                rows, first, end = skip(growth.samples.rows, node.start), 0, node.size
                if n_blocks > 1:
                    first, end = _range_of_rows(rows, node.size, first_row, end_row)
                _add_amount(rounds, raw, skip(rows, first), end - first, tree.output[tree.output_start[position]])
        mirrored = n_blocks - 1 - block  # the rows that were left out descend
        first, end = mirrored * n_left_out // n_blocks, (mirrored + 1) * n_left_out // n_blocks
        _route(rounds, training, tree, n_nodes, score, skip(left_out, first), end - first, thread)
    part_end = (part + 1) * validation.n_counted // n_parts
    for first in range(part * validation.n_counted // n_parts, part_end, SCORE_BLOCK):
        count = min(SCORE_BLOCK, part_end - first)
        _route(rounds, validation, tree, n_nodes, score, skip(validation.counted, first), count, thread)


@subroutine(inline=True)
def _range_of_rows(rows: Array, size: int, first_row: int, end_row: int) -> tuple[int, int]:
    """Where a node has its rows of [first_row, end_row). They ascend or descend: a split keeps or reverses them."""
    if rows[0] <= rows[size - 1]:
        return _count_leading(rows, size, first_row, True), _count_leading(rows, size, end_row, True)
    return _count_leading(rows, size, end_row, False), _count_leading(rows, size, first_row, False)


@subroutine()
def _count_leading(rows: Array, size: int, limit: int, are_below: bool) -> int:
    """How many of the rows at the start are below the limit, or else not below it."""
    low, high = 0, size
    while low < high:
        middle = (low + high) >> 1
        is_leading = (rows[middle] < limit) == are_below
        low, high = select(is_leading, middle + 1, low), select(is_leading, high, middle)
    return low


@subroutine(inline=True)
def _add_amount(rounds: Rounds, raw: Floats, rows: Array, count: int, amount: float) -> None:
    """The loops are not over ranges, which the compiler would turn into slow vector scatters."""
    if rounds.formula.keeps_odds:
        factor = exp(amount)
        while count > 0:
            count -= 1
            raw[rows[count]] = min(max(raw[rows[count]] * factor, 1.0 / _MAX_ODDS), _MAX_ODDS)
    else:
        while count > 0:
            count -= 1
            raw[rows[count]] += amount


@subroutine()
def _route(
    rounds: Rounds, scored: ScoredRows, tree: Tree, n_nodes: int, score: int, listed: Array, count: int, thread: int
) -> None:
    """Divide the `count` listed rows among each node's children in turn, and add its value to those of each leaf."""
    if count == 0:
        return
    table, raw = scored.table, skip(scored.scores, score * scored.n_rows)
    moved, starts = own_row(rounds, rounds.scratch.rows, thread), own_row(rounds, rounds.scratch.ranges, thread)
    sides, values = own_row(rounds, rounds.scratch.sides, thread), own_row(rounds, rounds.scratch.values, thread)
    sizes, column = skip(starts, n_nodes), own_row(rounds, rounds.scratch.column, thread)
    starts[0], sizes[0] = 0, count
    for position in range(count):
        moved[position] = moved[count + position] = listed[position]
    for position in range(2 * count, 2 * count + PARTITION_WIDTH):
        moved[position] = 0
    for node in range(n_nodes):
        start, size = starts[node], sizes[node]
        if not is_inner(tree, node):
            _add_amount(rounds, raw, skip(moved, start), size, tree.output[tree.output_start[node]])
            continue
        left, target = tree.child_start[node], start + (count if start < count else -count)  # in the other half
        n_left = 0
        if size > 0:
            bins = column_bins(table, tree.feature[tree.test_start[node]], listed[0], listed[count - 1], column)
            n_left = _divide(table, tree, node, bins, moved, start, size, target, sides, values)
        starts[left], sizes[left], starts[left + 1], sizes[left + 1] = target, n_left, target + n_left, size - n_left


@subroutine(inline=True)
def _divide(
    table: RankedTable,
    tree: Tree,
    node: int,
    bins: Array,
    rows: Array,
    start: int,
    size: int,
    target: int,
    sides: Array,
    values: Floats,
) -> int:
    """Move `size` rows from `start` to `target`, where those that go left come first. Returns how many do."""
    feature = tree.feature[tree.test_start[node]]
    end, front, back = start + size, target, target + size - 1
    _find_sides(table, tree, node, sides, values)
    while start < end:
        go_right = 0
        for step in range(PARTITION_WIDTH):  # past the end lie other rows of this table, or zeros
            go_right += sides[bins[rows[start + step]]] << step
        count = min(PARTITION_WIDTH, end - start)
        undecided = (go_right >> PARTITION_WIDTH) & low_bits(count)
        while undecided:
            step = trailing_zeros(undecided)
            undecided &= undecided - 1
            values[feature] = value_at(table, feature, rows[start + step])
            go_right |= branch_of(tree, node, values)[0] << step
        if start + 2 * PARTITION_WIDTH <= end:
            partition_eight(rows, start, go_right, front, back)
            n_right = popcount(go_right & low_bits(PARTITION_WIDTH))
            front, back = front + PARTITION_WIDTH - n_right, back - n_right
        else:
            for step in range(count):
                n_right = (go_right >> step) & 1
                rows[front] = rows[back] = rows[start + step]
                front, back = front + 1 - n_right, back - n_right
        start += count
    return front - target


@subroutine(inline=True)
def _find_sides(table: RankedTable, tree: Tree, node: int, sides: Array, values: Floats) -> None:
    """The branch of each of the table's bins, which need not be those that the tree was grown on."""
    feature, threshold = tree.feature[tree.test_start[node]], tree.threshold[tree.test_start[node]]
    column = table.features[feature]
    first_values = skip(table.first_value, column.bin_start)
    if column.n_categories > 0:
        for bin_ in range(column.n_bins):
            values[feature] = first_values[bin_]
            sides[bin_] = branch_of(tree, node, values)[0] if column.rank_start < 0 else _BY_VALUE
    elif column.n_bins > 0:
        cut = last_at_most(first_values, 0, column.n_bins - 1, threshold)
        for bin_ in range(MAX_BINS):
            sides[bin_] = (bin_ & 0xFF) > (cut & 0xFF)
        last_value = table.values[column.value_start + table.first_rank[column.bin_start + cut + 1] - 1]
        sides[cut] = 1 if first_values[cut] > threshold else _BY_VALUE if last_value > threshold else 0
    sides[column.n_bins] = tree.missing_branch[node]
