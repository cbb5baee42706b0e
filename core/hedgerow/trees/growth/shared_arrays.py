"""Trees that lie one after another in the arrays of one large `Tree`, each with indices that count from its own start.

A tree there starts at some node, test, term and output. It takes one more place than it has nodes or tests, for the end
of its `*_start` arrays.
"""

from collections.abc import Sequence

from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.trees.model.tree import Tree


@subroutine(inline=True)
def tree_pointers(trees: Tree, node: int, test: int, term: int, output: int) -> Tree:
    """The tree that starts there, for the caller to `refer` to."""
    return Tree(
        skip(trees.child_start, node),
        skip(trees.test_start, node),
        skip(trees.output_start, node),
        skip(trees.missing_branch, node),
        skip(trees.weight, node),
        skip(trees.feature, test),
        skip(trees.threshold, test),
        skip(trees.term_start, test),
        skip(trees.term_index, term),
        skip(trees.term_value, term),
        skip(trees.output_index, output),
        skip(trees.output, output),
        trees.imputed,
    )


def tree_views(trees: Tree, firsts: Sequence[int], sizes: Sequence[int]) -> Tree:
    """The tree that starts at this node, test, term and output, and has so many of each."""
    (node, test, term, output), (n_nodes, n_tests, n_terms, n_outputs) = firsts, sizes
    nodes, starts, tests = slice(node, node + n_nodes), slice(node, node + n_nodes + 1), slice(test, test + n_tests)
    terms, outputs = slice(term, term + n_terms), slice(output, output + n_outputs)
    return Tree(
        trees.child_start[starts],
        trees.test_start[starts],
        trees.output_start[starts],
        trees.missing_branch[nodes],
        trees.weight[nodes],
        trees.feature[tests],
        trees.threshold[tests],
        trees.term_start[test : test + n_tests + 1],
        trees.term_index[terms],
        trees.term_value[terms],
        trees.output_index[outputs],
        trees.output[outputs],
        trees.imputed,
    )
