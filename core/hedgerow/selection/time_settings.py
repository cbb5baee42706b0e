"""Whether a regression is to read the features that tell the time, chosen by quick boosters on the latest folds."""

from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.data.dataset import Dataset
from hedgerow.data.time_features import time_features
from hedgerow.ensembles.boosting.gradient import GradientBoostingRegressor
from hedgerow.errors import InputError
from hedgerow.estimator import Estimator
from hedgerow.progress import Progress
from hedgerow.selection.splits import latest_splits
from hedgerow.trees.trainer import safe_scale
from hedgerow.undated import MayIgnoreTime
from hedgerow.weighted import spread_rows

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 2000, 20_000, 1_000_000  # of the sample
_QUICK: dict[str, Any] = {"n_estimators": 60, "learning_rate": 0.2, "max_leaf_nodes": 14, "max_features": 0.3}


def chosen_use_of_time(model: Estimator, given: dict[str, Any], data: Dataset, progress: Progress) -> dict[str, Any]:
    """`undated`, if the model has that parameter, it is not `given`, and it does better."""
    if not isinstance(model, MayIgnoreTime) or "undated" in given or data.time is None:
        return {}
    return {"undated": True} if is_better_undated(model.learn_features(data, progress), progress) else {}


def is_better_undated(data: Dataset, progress: Progress) -> bool:
    """Whether later values are predicted better without the `time_features`. The rows' features must be learned."""
    if data.classes is not None or not len(time_features(data)):
        return False
    usable, most = np.flatnonzero(data.row_weights), min(max(_MOST_CELLS // data.X.shape[1], _FEWEST_ROWS), _MOST_ROWS)
    rows = data.take(usable[np.unique(spread_rows(len(usable), None, most))])
    rows = replace(rows, y=rows.y * safe_scale(rows.y))
    try:
        splits = latest_splits(rows, 0)
    except InputError:
        return False
    losses = {False: 0.0, True: 0.0}
    for split in splits:
        fitted, held = split.apply(rows)
        for undated in losses:
            booster = GradientBoostingRegressor(**_QUICK, undated=undated, random_state=0, n_jobs=1)
            errors = held.y - booster.fit_encoded(fitted, progress).predict_encoded(held.X)
            losses[undated] += float(held.row_weights @ errors**2)
    return losses[True] < losses[False]
