"""Gradient boosting as it is used, beside the fastest of LightGBM, XGBoost and scikit-learn; and its other losses.

The grid covers each setting and kind of table a few times. The contenders take turns, and each one's best turn counts.
scikit-learn cannot sample rows or a tree's columns, or take sparse rows, and sits those cells out.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy import sparse
from sklearn import ensemble, metrics
from threadpoolctl import threadpool_limits

import hedgerow as h
from benchmarks import quality_tables
from benchmarks.harness import OURS, Row, Split, against_fastest, available
from benchmarks.turns import timed_fits

_MOST_TEST_ROWS = 20_000
_STORED_PER_ROW = 20  # in a sparse table


@dataclass(frozen=True)
class Cell:
    kind: str  # of table: see `generate`
    rows: int
    columns: int
    classes: int  # 0 for regression
    leaves: int = 31
    rounds: int = 100
    threads: int = 1
    subsample: float = 1.0
    per_tree: float = 1.0
    per_node: float = 1.0
    stops: bool = False  # validation rows are scored every round, with a patience that lets all rounds run
    weighted: bool = False

    def __str__(self) -> str:
        task = f"{self.classes} classes" if self.classes else "regression"
        shares = {"rows": self.subsample, "columns per tree": self.per_tree, "columns per node": self.per_node}
        parts = [f"{self.kind} {self.rows:,} x {self.columns}", task, f"{self.rounds} x {self.leaves} leaves"]
        parts += [f"{share:.0%} of {name}" for name, share in shares.items() if share < 1]
        return ", ".join(parts + ["validation"] * self.stops + ["weights"] * self.weighted + [f"{self.threads} thr."])


GRID = [
    Cell("numbers", 1000, 10, 2),
    Cell("numbers", 1000, 30, 0, 2, 1000, subsample=0.6, per_node=0.3, stops=True),
    Cell("mixed", 1000, 30, 2, 8, 500, subsample=0.6, per_tree=0.3, stops=True),
    Cell("mixed", 2000, 80, 0, 16, 300, subsample=0.8, per_node=0.4, stops=True),
    Cell("mixed", 5000, 20, 2, 4, 500, subsample=0.7, per_node=0.3, stops=True),
    Cell("mixed", 5000, 20, 5, threads=2),
    Cell("zeros", 5000, 60, 2, threads=2),
    Cell("zeros", 5000, 60, 2, 16, 300, subsample=0.7, per_tree=0.3, stops=True),
    Cell("gaps", 10_000, 25, 0, 64, subsample=0.8, per_node=0.3, stops=True),
    Cell("gaps", 10_000, 25, 2, 31, 200, threads=2, weighted=True),
    Cell("one-hot", 10_000, 200, 0, threads=2),
    Cell("one-hot", 30_000, 300, 2, 16, subsample=0.8, per_tree=0.5, stops=True),
    Cell("levels", 15_000, 16, 26, 16, 30, subsample=0.7, per_tree=0.5, stops=True),
    Cell("levels", 15_000, 16, 26, 31, 30, threads=2),
    Cell("numbers", 10_000, 20, 200, 8, 8, threads=2, subsample=0.8),
    Cell("numbers", 5000, 500, 2, 31, 30, threads=2),
    Cell("numbers", 5000, 500, 0, 16, 60, per_tree=0.15),
    Cell("sparse", 20_000, 2000, 2, 31, 30, threads=2),
    Cell("sparse", 20_000, 1000, 0, 16, 60, subsample=0.8, per_tree=0.5, stops=True),
    Cell("mixed", 40_000, 12, 0, 255, 50, threads=2),
    Cell("mixed", 40_000, 12, 0, 2, 500, threads=2, subsample=0.7, stops=True),
    Cell("mixed", 70_000, 15, 2, 16, 150, subsample=0.8, per_node=0.4, stops=True),
    Cell("mixed", 70_000, 100, 2, 64, 40, subsample=0.9, per_tree=0.7, per_node=0.5, stops=True),
    Cell("numbers", 100_000, 28, 2, threads=2),
    Cell("numbers", 100_000, 28, 0, 127, 40, weighted=True),
    Cell("gaps", 200_000, 20, 3, 31, 25, threads=2, subsample=0.5, stops=True),
    Cell("levels", 500_000, 30, 0, 63, 40, threads=2, subsample=0.8, per_tree=0.6),
    Cell("mixed", 1_000_000, 12, 2, 255, 25, threads=2, subsample=0.7, stops=True),
    Cell("numbers", 2_000_000, 10, 0, 31, 60, threads=2),
]


def generate(cell: Cell, n_rows: int) -> tuple[Any, np.ndarray]:
    """Rows of the cell's kind, and targets that depend on some columns and on a few products of those."""
    rng, shape = np.random.default_rng(cell.rows + cell.columns), (n_rows, cell.columns)
    X: Any
    if cell.kind == "sparse":
        n_stored = _STORED_PER_ROW * n_rows
        cells = rng.integers(n_rows, size=n_stored), (cell.columns * rng.random(n_stored) ** 3).astype(int)
        X = sparse.csr_matrix((np.ones(n_stored, np.float32), cells), shape)
        signal = X[:, :12].toarray()
    elif cell.kind == "one-hot":
        levels = (20 * rng.random((n_rows, cell.columns // 20)) ** 2).astype(int)
        X = np.eye(20, dtype=np.float32)[levels].reshape(shape)
        signal = rng.normal(size=20)[levels]
    else:
        X = rng.standard_normal(shape, np.float32)
        X = np.round(2 * X) if cell.kind == "levels" else np.maximum(X - 0.8, 0) if cell.kind == "zeros" else X
        signal = X[:, :12].astype(np.float64)
    if cell.kind == "gaps":
        X[rng.random(shape) < 0.15] = np.nan
    if cell.kind == "mixed":  # a third each of numbers, whole numbers and categories
        X[:, 1::3] = np.round(3 * X[:, 1::3])
        X = pd.DataFrame(X).rename(columns=str)
        for position in range(2, cell.columns, 3):
            n_levels = (3, 8, 40)[position // 3 % 3]
            codes = rng.integers(n_levels, size=n_rows)
            X[str(position)] = pd.Categorical(codes)
            signal[:, position : position + 1] = rng.normal(size=n_levels)[codes, None]
    signal = (signal - signal.mean(axis=0)) / signal.std(axis=0)
    terms = np.hstack([np.sin(1.5 * signal), np.tanh(signal[:, :4] * signal[:, 1:5])])
    scores = terms @ rng.normal(size=(terms.shape[1], max(cell.classes, 1)))
    if not cell.classes:
        return X, scores[:, 0] + rng.normal(size=n_rows)
    y = (0.5 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[: 2 * cell.classes] = np.arange(2 * cell.classes) % cell.classes
    return X, y


def contenders(cell: Cell, X: Any, y: np.ndarray, held: tuple[Any, np.ndarray]) -> dict[str, Callable[[], Any]]:
    """For each library, what fits the cell's model. All get the same limits on a leaf, as far as they have them."""
    task = "Classifier" if cell.classes else "Regressor"
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y)) if cell.weighted else None
    patience = cell.rounds if cell.stops else None
    shared = {"n_estimators": cell.rounds, "learning_rate": 0.1, "subsample": cell.subsample, "n_jobs": cell.threads}
    sampled = shared | {"colsample_bytree": cell.per_tree, "colsample_bynode": cell.per_node, "reg_lambda": 1.0}
    shape = {"max_leaf_nodes": cell.leaves, "l2_regularization": 1.0, "max_features": cell.per_node, "random_state": 0}

    def hedgerow() -> Any:
        model = getattr(h, f"GradientBoosting{task}")(
            **shared, **shape, max_features_per_tree=cell.per_tree, n_iter_no_change=patience
        )
        return model.fit(X, y, weights, validation=held if cell.stops else None)

    def light() -> Any:
        model = getattr(lightgbm, f"LGBM{task}")(**sampled, num_leaves=cell.leaves, subsample_freq=1, verbose=-1)
        stopping = {"eval_set": [held], "callbacks": [lightgbm.early_stopping(cell.rounds, verbose=False)]}
        return model.fit(X, y, sample_weight=weights, **(stopping if cell.stops else {}))

    def extreme() -> Any:
        growth = {"max_leaves": cell.leaves, "max_depth": 0, "grow_policy": "lossguide", "enable_categorical": True}
        model = getattr(xgboost, f"XGB{task}")(**sampled, **growth, early_stopping_rounds=patience)
        return model.fit(X, y, sample_weight=weights, eval_set=[held] if cell.stops else None, verbose=False)

    def scikit() -> Any:
        model = getattr(ensemble, f"HistGradientBoosting{task}")(
            **shape, max_iter=cell.rounds, early_stopping=cell.stops, n_iter_no_change=cell.rounds
        )
        with threadpool_limits(cell.threads):
            return model.fit(X, y, weights, **({"X_val": held[0], "y_val": held[1]} if cell.stops else {}))

    fits = {OURS: hedgerow, "LightGBM": light, "XGBoost": extreme}
    return fits | ({"scikit-learn": scikit} if cell.subsample == cell.per_tree == 1 and cell.kind != "sparse" else {})


def prepare(cell: Cell, n_rows: int) -> tuple[dict[str, Callable[[], Any]], Callable[[Any], float]]:
    """The contenders, and what gives a fitted model's test loss: the log loss, or the root of the squared error."""
    n_held, n_test = n_rows // 5, min(max(n_rows, 5000), _MOST_TEST_ROWS)
    X, y = generate(cell, n_rows + n_held + n_test)

    def test_loss(model: Any) -> float:
        if cell.classes:
            return float(-np.log(model.predict_proba(X[-n_test:])[np.arange(n_test), y[-n_test:]]).mean())
        return float(metrics.root_mean_squared_error(y[-n_test:], model.predict(X[-n_test:])))

    return contenders(cell, X[:n_rows], y[:n_rows], (X[n_rows:-n_test], y[n_rows:-n_test])), test_loss


def speed(cell: Cell, quick: bool) -> Row:
    n_rows = min(cell.rows, 1000) if quick else cell.rows
    fits, test_loss = prepare(cell, n_rows)
    timed = timed_fits(fits)
    row = against_fastest("boosting as it is used", str(cell), {name: fit.seconds for name, fit in timed.items()})
    note = f"loss {test_loss(timed[OURS].model):.4f} against {test_loss(timed[row.peer].model):.4f}; "
    note += f"{timed[OURS].megabytes:.1f} MB against LightGBM's {timed['LightGBM'].megabytes:.1f}"
    return replace(row, note=note)


LOSSES: dict[str, tuple[dict[str, Any], dict[str, Any], Callable[..., float]]] = {  # ours, LightGBM's, the metric
    "Poisson": ({"loss": "poisson"}, {"objective": "poisson"}, metrics.mean_poisson_deviance),
    "gamma": ({"loss": "gamma"}, {"objective": "gamma"}, metrics.mean_gamma_deviance),
    "Tweedie": ({"loss": "tweedie"}, {"objective": "tweedie"}, partial(metrics.mean_tweedie_deviance, power=1.5)),
    **{
        f"quantile {level}": (
            {"loss": "quantile", "alpha": level},
            {"objective": "quantile", "alpha": level},
            partial(metrics.mean_pinball_loss, alpha=level),
        )
        for level in (0.1, 0.5, 0.9)
    },
}


def compare_losses(name: str, X: Any, y: np.ndarray, X_test: Any, y_test: np.ndarray) -> Iterator[Row]:
    """Each loss that the targets allow, with both libraries' defaults. An advantage above 1 is a lower test loss."""
    for loss, (ours, theirs, metric) in LOSSES.items():
        if loss != "gamma" or min(y.min(), y_test.min()) > 0:
            models = (
                h.GradientBoostingRegressor(**ours, n_jobs=1),
                lightgbm.LGBMRegressor(**theirs, n_jobs=1, verbose=-1),
            )
            own, peer = (metric(y_test, model.fit(X, y).predict(X_test)) for model in models)
            yield Row("deviance and pinball loss", f"{name}, {loss}", own, peer, "LightGBM", unit="")


def regression_tables(data_dir: Path | None) -> Iterator[Split]:
    """The regression tables of the data folder's `quality` folder, without their dates; or else the folder's own."""
    tables = [table for table in quality_tables.recorded(data_dir) if not table.classify]
    if not tables:
        yield from available(["ames", "diamonds"], data_dir)
    for table in tables:
        X, X_test = map(quality_tables.without_dates, (table.X_train, table.X_test))
        yield Split(table.name, X, table.y_train.astype(float), X_test, table.y_test.astype(float), regression=True)


def run(data_dir: Path | None, quick: bool) -> Iterator[Row]:
    for warming in (Cell("zeros", 1000, 60, 2, rounds=2, threads=2), Cell("mixed", 1000, 12, 0, rounds=2)):
        speed(warming, quick=True)
    for cell in GRID[::6] if quick else GRID:
        yield speed(cell, quick)
    for table in islice(regression_tables(data_dir), 1 if quick else None):
        X, X_test = table.frames()
        yield from compare_losses(table.name, X, table.y_train, X_test, table.y_test)
