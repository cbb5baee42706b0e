"""The one tree grower. ID3, C4.5, CART, oblique trees, forests and boosting are settings of it.

A fit ranks its columns once (`binning`). Then `grower.Grower` hands a few trees at a time (`batches`) to the compiled
`loop`, which repeats three steps until no node can be split: total a node's samples, find its best split
(`split_search`), and move its samples to its children (`partition`). `export` turns the result into a `Tree`. Read
`loop.py` first.

    settings, records, state    what the compiled code reads and writes; `memory` allocates it
    criteria                    the formulas that score a split
    gather                      copies of bins, weights and targets into a node's order
    shared_arrays               the layout of many trees in one set of arrays
    decimals                    thresholds that people can read
    boosting                    feature samples, gain bounds and threads, which only gradient boosting uses

Terms, as they are used throughout this package:

rank
    A value's position among its column's distinct values, in ascending order. A missing value has the last. In
    boosting, numbers are *unranked*: see `binning.table`.
bin
    A run of consecutive ranks. A column has at most 256, so a bin fits a byte.
sample
    A row of the table with its weight and target. A node's samples are the range [start, start + size) of the arrays
    in `Samples`, with each class's next to each other. An *offset* counts from the node's start.
quad
    Four float64 that the processor adds or multiplies at once; each is a *lane* (see `hedgerow.compiled.simd`).
    An *octet* is eight.
stats
    The sums over some samples that a criterion needs: one quad (weight, count, weighted target, weighted square) and
    then, unless the criterion is squared error, the weight of each class that is present in the node, padded to whole
    quads. Their length is the node's *width*. Only boosting sums the squares.
key, group
    A search orders a node's samples by a *key*: a bin, a rank, or a place in an order of categories. The samples that
    share a key are a *group*.
cut
    A split between two neighbouring groups. Its *left stats* sum all the groups before it.
score, gain
    The *score* of some samples is minus their weight times their impurity. A split's *gain* is the sum of its
    children's scores minus the node's.
candidate
    The best split found so far on one feature of the current node.
test, term
    A *test* is a split as the tree stores it. A *term* is one of its categories or coefficients, or one of a node's
    outputs (see `hedgerow.trees.model.tree`).
coarse
    Said of a cut between bins that hold several values each. If it wins, it is *refined* to a cut between ranks.

Compiled functions take a `Growth` by reference and index its arrays flat, unchecked. Those that take no node work on
`growth.current`. Shapes are given once, beside the fields in `state.py`.
"""
