"""Finding the best split of one node.

node_totals      the node's stats, impurity and output, which every search starts from
best_split       tries features in turn, and picks the winner
feature_order    which feature comes next, and which are known to be constant
small_nodes, small_orders, small_cuts   the search in a node of a few samples
histograms, sorted_scan, random_cuts    three methods of summing a feature's groups
value_keys       the keys of a sorted scan, for a number that boosting leaves unranked
cuts             the best cut between those groups
categories, absolute_error, oblique     the searches that need more than that
"""
