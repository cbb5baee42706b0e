"""What the grower adds for gradient boosting, whose trees are small and many, and are grown best first.

layout            which features are dense, sparse, indicators or wide
bundles           packs the bins of the dense ones
row_lists         lists the bins of the sparse ones
memory            the histograms of one grower
start             readies the grower for the next tree
feature_samples   the features that a tree and each of its nodes may use
node_sums         each node's stats, from its samples or from its parent's split
filling           sums a node's samples into histograms
feature_bounds    from those, a bound on one feature's gain
shortlists        the features whose bound may let them win
gain_bounds       fills, subtracts and bounds one part of the features
histogram_pool    decides which nodes get bounds, and which keep their histogram for subtraction
stretches         gathers for a part of a node's samples, and moves their rows
parallel          shares all that work among threads
"""
