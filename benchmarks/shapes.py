"""Forests and boosting on tables of unusual shapes, and how their time grows at ten times the rows."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from benchmarks.harness import Row, Split, seconds, split
from benchmarks.library import compare
from hedgerow.catalogue import build


def _table(name: str, n_rows: int, n_columns: int = 20, n_classes: int = 2, missing: float = 0.0) -> Split:
    shape = {"n_informative": min(12, n_columns - 2), "n_classes": n_classes, "class_sep": 1.0 + (n_classes > 2)}
    X, y = make_classification(n_rows * 5 // 4, n_columns, random_state=7, **shape)
    X[np.random.default_rng(7).random(X.shape) < missing] = np.nan
    return split(name, X, y, regression=False)


def _with_many_categories(name: str, n_rows: int) -> Split:
    rng, n_rows = np.random.default_rng(7), n_rows * 5 // 4
    X = pd.DataFrame(rng.normal(size=(n_rows, 6)))
    signal = X[0] + X[1] * X[2] + rng.normal(size=n_rows)
    for n_levels in (12, 200, 3000):
        level = rng.zipf(1.1, n_rows) % n_levels
        X[f"of {n_levels}"] = pd.Categorical(level)
        signal += rng.normal(size=n_levels)[level]
    return split(name, X, signal > signal.median(), regression=False)


def cases(scale: float) -> dict[str, tuple[Any, dict[str, Any]]]:
    """By name: what makes the table from that name, and the options of `compare`."""
    medium = int(20_000 * scale)
    table = partial(_table, n_rows=medium)
    return {
        "200 rows": (partial(_table, n_rows=200), {}),
        "2,000,000 rows": (partial(_table, n_rows=100 * medium, n_columns=10), {"n_trees": 20}),
        "5,000 columns": (partial(_table, n_rows=max(medium // 10, 100), n_columns=5000), {"n_trees": 20}),
        "200 classes": (partial(_table, n_rows=max(medium // 2, 2000), n_classes=200), {"n_trees": 10}),
        "3,000 categories": (partial(_with_many_categories, n_rows=medium), {}),
        "30% missing": (partial(table, missing=0.3), {}),
        "float64": (table, {"dtype": np.float64}),
        "data frame": (table, {"as_frame": True}),
        "weights": (table, {"weights": np.random.default_rng(7).exponential(size=medium)}),
    }


def run(data_dir: Path | None, quick: bool) -> Iterator[Row]:
    scale = 0.01 if quick else 1.0
    for name, (make, options) in cases(scale).items():
        if not quick or name in ("200 rows", "3,000 categories"):
            data = make(name)
            for algorithm in ("forest", "boosting"):
                yield from compare(algorithm, data, **options)
    for algorithm in ("cart", "forest", "boosting", "adaboost", "linear-svm"):
        tables = [_table("", int(n_rows * scale)) for n_rows in (20_000, 200_000)]
        fit = build(algorithm, "classification").fit
        fits = [partial(fit, table.arrays()[0], table.y_train) for table in tables]
        fits[0]()  # loads the compiled code
        small, large = (seconds(each, most=3) for each in fits)
        yield Row("ten times the rows", algorithm, large / small, unit="times", note=f"{small:.3f} s, {large:.3f} s")
