"""Every algorithm through `fit` and `predict_proba`, beside the fastest other library."""

import pickle
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.harness import (
    BATCH_ROWS,
    Row,
    Split,
    against_fastest,
    answering,
    available,
    peak_growth,
    prediction_calls,
    seconds,
    split,
)
from hedgerow.catalogue import build
from hedgerow.model_file import dumps

OURS = "Hedgerow"
_TURNS = 3  # contenders take turns, so that a slow moment of the machine falls on no one alone
_QUICK_FIT, _SLOW_FIT = 0.3, 4.0  # seconds
_OUT_OF_REACH = 2.0  # a peer this many times slower than the fastest is not timed again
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
_SMALL_QUALITY_TABLES = {"attrition": "Attrition", "email": "spam", "jobs": "class", "churn": "churn"}  # and targets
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
_WEKA = Path("/usr/share/java/weka.jar")  # from Debian's package


def run(data_dir: Path | None, quick: bool) -> Iterator[Row]:
    for algorithm, data, n_trees in cases(data_dir, quick):
        yield from compare(algorithm, data, n_trees=n_trees)
    if data_dir is not None:
        yield from map(small_forest, islice(small_tables(data_dir), 1 if quick else None))
    if not quick and _WEKA.exists() and shutil.which("java"):
        yield from map(beside_j48, available(["letter", "shuttle"], data_dir))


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
    times, peaks = _timed_fits(fits)
    scores = {name: model.score(inputs[name][1], data.y_test) for name, model in models.items()}
    ours, usual = models.pop(OURS), next(iter(models))
    sizes = len(dumps(ours)) / 2**20, len(pickle.dumps(models[usual], protocol=5)) / 2**20
    note = (
        f"score {', '.join(f'{name} {score:.4f}' for name, score in scores.items())}; beside {usual}: "
        f"peak {peaks[OURS]:.0f} / {peaks[usual]:.0f} MB, stored {sizes[0]:.2f} / {sizes[1]:.2f} MB"
    )
    yield against_fastest(f"{algorithm} fit", data.name, times.pop(OURS), times, note=note)
    yield from _predictions(algorithm, data.name, ours, models, inputs[OURS][1], inputs[usual][1])


def _timed_fits(fits: dict[str, Callable[[], object]]) -> tuple[dict[str, float], dict[str, float]]:
    """The seconds and the peak megabytes of each. A first fit may include starting up, so a quick one is repeated."""
    times, peaks = {}, {}
    for name, fit in fits.items():
        peaks[name] = peak_growth(lambda name=name, fit=fit: times.update({name: seconds(fit, most=1)})) / 2**20
    contending = _contending(times)
    for name, first in times.items():
        if first < (_SLOW_FIT if name in contending else _QUICK_FIT):
            times[name] = min(first, seconds(fits[name], budget=0.4))
    return times, peaks


def _contending(times: dict[str, Any]) -> list[str]:
    """Hedgerow, and the peers that are within reach of the fastest peer in any of their times."""
    fastest = np.min([taken for name, taken in times.items() if name != OURS], axis=0)
    return [name for name, taken in times.items() if name == OURS or np.any(taken < _OUT_OF_REACH * fastest)]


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
    calls = {name: prediction_calls(way, rows, as_dicts=name == OURS) for name, (way, rows) in ways.items()}
    turns = {name: [] for name in calls}
    for _ in range(_TURNS):
        for name, (batch, next_row) in calls.items():
            time.sleep(0.1)  # the last contender's threads stop spinning
            turns[name].append((seconds(batch, budget=0.06, most=9), seconds(next_row, budget=0.02, most=3000)))
        least = {name: np.min(times, axis=0) for name, times in turns.items()}
        calls = {name: calls[name] for name in _contending(least) if name in calls}
    batch_times, row_times = (
        {name: unit * np.median(times, axis=0)[place] for name, times in turns.items()}
        for place, unit in enumerate((1e3, 1e6))
    )
    for work, times, unit in (("one row", row_times, "µs"), (f"{BATCH_ROWS:,} rows", batch_times, "ms")):
        by_engine = {
            engine: [spent for name, spent in times.items() if name.startswith(engine)]
            for engine in ("ONNX Runtime", "TL2cgen")
        }
        note = ", ".join(f"{engine} {min(spent):.3g}" for engine, spent in by_engine.items() if spent)
        # For one row the libraries themselves are so slow that such cases would swamp a mean.
        work += ", no engine" * (work == "one row" and not note)
        yield against_fastest(f"{kind} {work}", case, times.pop(OURS), times, unit=unit, note=note)


def small_tables(data_dir: Path) -> Iterator[Split]:
    """Real tables of a few hundred to a few thousand rows, with categories."""
    yield from available(_SMALL_TABLES, data_dir)
    for name, target in _SMALL_QUALITY_TABLES.items():
        if (path := data_dir / "quality" / f"{name}.train.parquet").exists():
            X = pd.read_parquet(path).select_dtypes(exclude=["datetime", "datetimetz"])
            yield split(name, X.drop(columns=target), X[target], regression=False)


def small_forest(data: Split) -> Row:
    """The peers get -1 for a missing value, since oneDAL would otherwise hand the fit over to scikit-learn."""
    models = {OURS: build("forest", "classification")} | peers.models("forest", regression=False)
    filled = [np.nan_to_num(rows, nan=-1.0) for rows in data.arrays()]
    inputs = {name: data.frames() if name == OURS else filled for name in models}
    fits = {name: partial(model.fit, inputs[name][0], data.y_train) for name, model in models.items()}
    times = {}
    for name, fit in fits.items():
        fit()
        times[name] = 1e3 * seconds(fit, budget=0.15)
    scores = ", ".join(f"{name} {model.score(inputs[name][1], data.y_test):.4f}" for name, model in models.items())
    return against_fastest("small forest fit", data.name, times.pop(OURS), times, unit="ms", note=f"score {scores}")


def beside_j48(data: Split) -> Row:
    """Weka's own figure for building the model, which leaves out starting Java and reading the file."""
    model = build("c45", "classification")
    ours = seconds(partial(model.fit, data.X_train, data.y_train))
    with tempfile.TemporaryDirectory() as folder:
        header = [f"@attribute x{place} numeric" for place in range(data.X_train.shape[1])]
        header = [
            "@relation r",
            *header,
            f"@attribute y {{{','.join(map(str, range(data.y_train.max() + 1)))}}}",
            "@data",
        ]
        for name, X, y in (("train", data.X_train, data.y_train), ("test", data.X_test, data.y_test)):
            Path(folder, name + ".arff").write_text(
                "\n".join([*header, X.assign(y=y).to_csv(header=False, index=False)])
            )
        command = ["java", "-cp", _WEKA, "weka.classifiers.trees.J48", "-t", "train.arff", "-T", "test.arff"]
        report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    theirs, leaves, accuracy = (
        re.findall(pattern, report)[-1]
        for pattern in (r"build model: ([\d.]+)", r"Leaves\s*:\s*(\d+)", r"\nCorrectly Classified\D+\d+\s+([\d.]+)")
    )
    score = 100 * model.score(data.X_test, data.y_test)
    note = f"{score:.2f}% with {model.get_n_leaves()} leaves; J48 {float(accuracy):.2f}% with {leaves}"
    return Row("c45 fit beside Weka", data.name, ours, float(theirs), "J48", note=note)
