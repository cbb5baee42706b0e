"""Which folds judge a model of rows that have a time: the later half, in a few periods.

Each is held out from a fit on all that came before it. Earlier folds fit too few rows to say much about a model of them
all.
"""

LATEST_FOLDS = 3
FOLDS_BY_TIME = 2 * LATEST_FOLDS - 1  # of which those are the last. One more period, the first, is never held out.
