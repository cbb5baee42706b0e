"""Decision trees: growing, pruning, reading and predicting."""
