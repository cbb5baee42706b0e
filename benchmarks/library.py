"""Every algorithm through `fit` and `predict_proba`, beside the fastest other library."""

import pickle
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import peers, quality_tables
from benchmarks.harness import (
    BATCH_ROWS,
    OURS,
    Row,
    Split,
    against_fastest,
    answering,
    available,
    prediction_calls,
    seconds,
    split,
)
from benchmarks.turns import in_turns, timed_fits
from hedgerow.catalogue import build
from hedgerow.model_file import dumps

_CLASSES = ["spam", "letter", "shuttle", "fashion", "synth"]
_NUMBERS = ["diamonds", "ames", "friedman"]
CASES = {
    "forest": _CLASSES + _NUMBERS,
    "boosting": _CLASSES + _NUMBERS,
    "extra-trees": ["spam", "letter", "shuttle", "synth", "diamonds"],
    "bagging": ["spam", "letter", "shuttle", "diamonds"],
    "adaboost": ["spam", "letter", "shuttle", "synth", "diamonds"],
    "cart": ["synth", "letter", "diamonds"],
    "id3": ["letter"],
    "c45": ["letter"],
    "oblique": ["spam"],
    "voting": ["spam"],
    "stacking": ["spam"],
    "svm": ["spam"],
    "linear-svm": ["spam"],
    "klda": ["spam"],
}
_SMALL_TABLES = ["penguins", "vote", "soybean"]
_SMALL_QUALITY_TABLES = ["attrition", "email", "jobs", "churn"]
# TL2cgen builds a model with gcc, which for a larger one takes minutes. The suite `interop` has more of its cases.
_COMPILED = {("forest", "shuttle")}
# Where the slowest peer would take minutes
_FEWER_TREES = {
    ("forest", "friedman"): 20,
    ("boosting", "fashion"): 10,
    ("extra-trees", "synth"): 30,
    ("adaboost", "synth"): 20,
}
# Where scikit-learn is slow, and is not the fastest peer at any of the three kinds of work
_WITHOUT_SCIKIT_LEARN = {
    "forest": ("synth", "friedman", "2,000,000 rows"),
    "extra-trees": ("letter", "synth", "diamonds"),
    "boosting": ("letter", "fashion", "5,000 columns", "200 classes", "3,000 categories"),
}


def run(data_dir: Path | None, quick: bool) -> Iterator[Row]:
    for algorithm, data, n_trees in cases(data_dir, quick):
        yield from compare(algorithm, data, n_trees=n_trees)
    if data_dir is not None:
        yield from map(small_forest, islice(small_tables(data_dir), 1 if quick else None))


def cases(data_dir: Path | None, quick: bool) -> Iterator[tuple[str, Split, int | None]]:
    """Each algorithm with each of its sets, and the number of trees where that is not the default."""
    for algorithm, names in CASES.items():
        n_rows = 500 if quick else 125_000 if "synth" in names else 5000
        for data in available(["synth"] if quick or data_dir is None else names, data_dir, n_rows):
            yield algorithm, data, _FEWER_TREES.get((algorithm, data.name))


def parameters_of(algorithm: str) -> dict[str, Any]:
    """The defaults, but for the probabilities of an SVM, which its peers do not fit either."""
    return {"probability": False} if algorithm in ("svm", "linear-svm") else {}


def compare(
    algorithm: str,
    data: Split,
    *,
    dtype: Any = np.float32,
    as_frame: bool = False,
    weights: np.ndarray | None = None,
    n_trees: int | None = None,
) -> Iterator[Row]:
    """Models that take categories get them as such. The others get their codes, which is their fastest input."""
    models = {OURS: build(algorithm, "regression" if data.regression else "classification", parameters_of(algorithm))}
    models |= peers.models(algorithm, data.regression)
    if data.name in _WITHOUT_SCIKIT_LEARN.get(algorithm, ()):
        del models["scikit-learn"]
    for model in models.values() if n_trees else ():
        model.set_params(**{"max_iter" if "max_iter" in model.get_params() else "n_estimators": n_trees})
    arrays, frames = data.arrays(dtype), data.frames()
    inputs = {
        name: frames if as_frame or (data.has_categories and (name == OURS or algorithm == "boosting")) else arrays
        for name in models
    }
    weighted = {} if weights is None else {"sample_weight": weights}
    fits = {name: partial(model.fit, inputs[name][0], data.y_train, **weighted) for name, model in models.items()}
    models[OURS].fit(inputs[OURS][0][:2000], data.y_train[:2000])  # loads the compiled code
    timed = timed_fits(fits)
    scores = {name: model.score(inputs[name][1], data.y_test) for name, model in models.items()}
    ours, usual = models.pop(OURS), next(iter(models))
    sizes = len(dumps(ours)) / 2**20, len(pickle.dumps(models[usual], protocol=5)) / 2**20
    note = (
        f"score {', '.join(f'{name} {score:.4f}' for name, score in scores.items())}; beside {usual}: "
        f"peak {timed[OURS].megabytes:.0f} / {timed[usual].megabytes:.0f} MB, "
        f"stored {sizes[0]:.2f} / {sizes[1]:.2f} MB"
    )
    yield against_fastest(f"{algorithm} fit", data.name, {name: fit.seconds for name, fit in timed.items()}, note=note)
    yield from _predictions(algorithm, data.name, ours, models, inputs[OURS][1], inputs[usual][1])


def _predictions(
    algorithm: str, case: str, ours: Any, fitted: dict[str, Any], our_rows: Any, their_rows: Any
) -> Iterator[Row]:
    """One row is an array, or a dict for a model with categories. Each call asks about another row."""
    if algorithm == "oblique":
        engines = peers.onnx_runtimes(peers.onnx_of_oblique(ours))
    else:
        engines = peers.predictors(fitted, their_rows[:1], (algorithm, case) in _COMPILED)
    ways = {name: (way, their_rows) for name, way in engines.items()}
    ways[OURS] = (answering(ours), our_rows)
    return timed_predictions(algorithm, case, ways)


def timed_predictions(kind: str, case: str, ways: dict[str, tuple[Any, Any]]) -> Iterator[Row]:
    """One row and a batch. `ways` has each contender's function and rows, with Hedgerow's under `OURS`."""

    def measure(batch: Any, next_row: Any) -> tuple[float, float]:
        return 1e3 * seconds(batch, budget=0.06), 1e6 * seconds(next_row, budget=0.02, most=3000)

    calls = {name: prediction_calls(way, rows, as_dicts=name == OURS) for name, (way, rows) in ways.items()}
    medians = in_turns({name: partial(measure, *both) for name, both in calls.items()}, 3, drops_slow_peers=True)
    batch_times, row_times = ({name: both[place] for name, both in medians.items()} for place in range(2))
    for work, times, unit in (("one row", row_times, "µs"), (f"{BATCH_ROWS:,} rows", batch_times, "ms")):
        by_engine = {
            engine: [spent for name, spent in times.items() if name.startswith(engine)]
            for engine in ("ONNX Runtime", "TL2cgen")
        }
        note = ", ".join(f"{engine} {min(spent):.3g}" for engine, spent in by_engine.items() if spent)
        # For one row the libraries themselves are so slow that such cases would swamp a mean.
        work += ", no engine" * (work == "one row" and not note)
        yield against_fastest(f"{kind} {work}", case, times, unit=unit, note=note)


def small_tables(data_dir: Path) -> Iterator[Split]:
    """Real tables of a few hundred to a few thousand rows, with categories."""
    yield from available(_SMALL_TABLES, data_dir)
    for table in quality_tables.recorded(data_dir, _SMALL_QUALITY_TABLES):
        yield split(table.name, quality_tables.without_dates(table.X_train), table.y_train, regression=False)


def small_forest(data: Split) -> Row:
    """The peers get -1 for a missing value, since oneDAL would otherwise hand the fit over to scikit-learn."""
    models = {OURS: build("forest", "classification")} | peers.models("forest", regression=False)
    filled = [np.nan_to_num(rows, nan=-1.0) for rows in data.arrays()]
    inputs = {name: data.frames() if name == OURS else filled for name in models}
    fits = {name: partial(model.fit, inputs[name][0], data.y_train) for name, model in models.items()}
    times = {name: 1e3 * fit.seconds for name, fit in timed_fits(fits).items()}
    scores = ", ".join(f"{name} {model.score(inputs[name][1], data.y_test):.4f}" for name, model in models.items())
    return against_fastest("small forest fit", data.name, times, unit="ms", note=f"score {scores}")
