"""Imported models beside the fastest of their own library, ONNX Runtime and TL2cgen, on the same trees and rows."""

from collections.abc import Iterator
from pathlib import Path

import lightgbm
import numpy as np
import treelite
import xgboost
from sklearn.ensemble import RandomForestClassifier

import hedgerow
from benchmarks import peers
from benchmarks.harness import OURS, Row, answering, available, load
from benchmarks.library import timed_predictions

_GENERATED_ROWS = 12_500


def run(data_dir: Path | None, quick: bool) -> Iterator[Row]:
    """The boosters have their libraries' defaults. The forest is cut, or gcc would take minutes over it for TL2cgen."""
    classes = next(available(["spam", "synth"], data_dir, _GENERATED_ROWS))
    numbers = load("friedman", None, _GENERATED_ROWS)
    size = {"n_estimators": 2 if quick else 100, "n_jobs": peers.CORES, "random_state": 0}
    cases = [
        ("LightGBM", classes, lightgbm.LGBMClassifier(**size, verbose=-1)),
        ("LightGBM", numbers, lightgbm.LGBMRegressor(**size, verbose=-1)),
        ("XGBoost", classes, xgboost.XGBClassifier(**size)),
        ("XGBoost", numbers, xgboost.XGBRegressor(**size)),
        ("scikit-learn", classes, RandomForestClassifier(**size, max_leaf_nodes=80)),
    ]
    for library, data, source in cases:
        train, rows = data.arrays()
        ours, expected = answering(hedgerow.from_model(source.fit(train, data.y_train))), answering(source)
        np.testing.assert_allclose(ours(rows), expected(rows), rtol=1e-5, atol=1e-5)
        if library == "LightGBM":
            own, trees = source.booster_.predict, treelite.frontend.from_lightgbm(source.booster_)
        elif library == "XGBoost":
            own, trees = source.get_booster().inplace_predict, treelite.frontend.from_xgboost(source.get_booster())
        else:
            own, trees = expected, treelite.sklearn.import_model(source)
        engines = peers.onnx_runtimes(peers.onnx_of(source, rows[:1])) | peers.compiled_by_tl2cgen(trees)
        ways = {name: (way, rows) for name, way in {library: own, **engines, OURS: ours}.items()}
        yield from timed_predictions("imported", f"{library}, {data.name}", ways)
