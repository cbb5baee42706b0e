"""Prediction. Every tree model holds a `TreeEnsemble`, which chooses how to take rows through its trees.

`general` defines where a row goes in every kind of tree, and `partitioning` takes batches through any of them.

Binary trees are rewritten by `packing`. A batch first goes through each tree's heaviest nodes, its crown, in
`quickscorer`, which for small trees is the whole way, and `traversal` follows the rest. `one_row` looks up the leaves
of small trees in `exit_tables`, and traverses larger ones. All give the same sums.
"""
