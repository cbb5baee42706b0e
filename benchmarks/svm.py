"""Kernel and linear SVMs beside LIBSVM and LIBLINEAR (through scikit-learn) and oneDAL.

Every contender gets the same standardised float32 rows, C, gamma and tolerance.

    python -m benchmarks.svm [--data FOLDER] [--quick]
"""

import argparse
import multiprocessing
import resource
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_classification, make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import hedgerow
from benchmarks.harness import Row, Split, against_fastest, available, seconds, split

OURS = "Hedgerow"
Case = tuple[Any, np.ndarray, Any, np.ndarray]  # training rows and targets, then test rows and targets
Contenders = dict[str, Callable[[], Any]]


def run(data_dir: Path | None, quick: bool) -> list[Row]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # LIBLINEAR's; the scores show what stopping cost it
        return [*_kernel_rows(data_dir, quick), *_linear_rows(data_dir, quick), *_large_rows(quick)]


def _standardised(data: Split, most_rows: int) -> Case:
    train, test = (np.nan_to_num(rows[:most_rows]) for rows in data.arrays())
    y_train, y_test = data.y_train[:most_rows], data.y_test[:most_rows]
    mean, deviation = train.mean(axis=0), train.std(axis=0) + np.float32(1e-6)
    if data.regression:
        y_train, y_test = ((y - y_train.mean()) / y_train.std() for y in (y_train, y_test))
    return (train - mean) / deviation, y_train, (test - mean) / deviation, y_test


def _generated(name: str, n_rows: int, n_columns: int, n_classes: int = 2) -> Split:
    shape = {"n_informative": 16, "n_classes": n_classes, "class_sep": 1.5}
    return split(name, *make_classification(n_rows * 5 // 4, n_columns, random_state=1, **shape), regression=False)


def _compare(work: str, name: str, case: Case, contenders: Contenders, target: float) -> tuple[Row, dict[str, Any]]:
    """The row for fitting, and the fitted models. An untimed fit comes first, which also compiles."""
    X, y, X_test, y_test = case
    models, times = {}, {}
    for contender, make in contenders.items():
        start = time.perf_counter()
        models[contender] = make().fit(X, y)
        first = time.perf_counter() - start
        is_slow_peer = contender != OURS and first > 3  # one run says enough
        times[contender] = first if is_slow_peer else seconds(lambda make=make: make().fit(X, y), most=25)
    note = ", ".join(f"{contender} {model.score(X_test, y_test):.4f}" for contender, model in models.items())
    return against_fastest(work, name, times.pop(OURS), times, target=target, note=f"test score: {note}"), models


def _kernel_contenders(regression: bool, **settings: Any) -> Contenders:
    from sklearnex import svm as onedal

    name = "SVR" if regression else "SVC"
    return {
        OURS: partial(getattr(hedgerow, name), standardize=False, **settings),
        "LIBSVM": partial(getattr(svm, name), cache_size=1024, **settings),
        "oneDAL": partial(getattr(onedal, name), cache_size=1024, **settings),
    }


def _kernel_rows(data_dir: Path | None, quick: bool) -> Iterator[Row]:
    names = ["synth", "friedman"] if quick else ["spam", "letter", "shuttle", "fashion", "synth"]
    names += [] if quick else ["friedman", "diamonds", "ames"]
    cases: list[tuple[Split, dict[str, Any]]] = [(data, {}) for data in available(names, data_dir, 25_000)]
    cases.append((_generated("200 rows", 200, 20), {}))
    if not quick:
        medium = _generated("8,000 rows", 8000, 30)
        cases += [(medium, {"C": C}) for C in (0.01, 1.0, 1000.0)]
        cases += [(medium, {"kernel": kernel, "C": 1.0}) for kernel in ("linear", "poly")]
        cases += [(_generated("200 classes", 6000, 30, 200), {}), (_generated("5,000 columns", 2000, 5000), {})]
    for data, settings in cases:
        case = _standardised(data, 1000 if quick else 20_000 if data.regression else 50_000)
        name = ", ".join([data.name, *(f"{key}={value}" for key, value in settings.items())])
        contenders = _kernel_contenders(data.regression, **{"C": 10.0, "gamma": 1 / case[0].shape[1], **settings})
        row, models = _compare("SVR fit" if data.regression else "SVC fit", name, case, contenders, 4.0)
        yield row
        for work, rows, target in (("SVM batch prediction", case[2], 2.0), ("SVM one row", case[2][:1], 1.0)):
            models[OURS].predict(rows)
            times = {contender: seconds(partial(model.predict, rows), most=25) for contender, model in models.items()}
            yield against_fastest(work, name, times.pop(OURS), times, target=target)


def _text(n_rows: int, n_words: int) -> Case:
    """Tf-idf rows of words drawn by Zipf's law, labelled by a noisy linear rule on the commoner words."""
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, n_words + 1)
    words = rng.choice(n_words, 100 * n_rows, p=frequencies / frequencies.sum()).astype(np.int32)
    documents = np.repeat(np.arange(n_rows, dtype=np.int32), 100)
    X = TfidfTransformer().fit_transform(sparse.csr_array((np.ones(len(words)), (documents, words))))
    signal = X[:, :2000] @ rng.normal(size=2000)
    y = (signal + 0.3 * signal.std() * rng.normal(size=n_rows) > np.median(signal)).astype(int)
    cut = n_rows * 4 // 5
    return X[:cut], y[:cut], X[cut:], y[cut:]


def _linear_rows(data_dir: Path | None, quick: bool) -> Iterator[Row]:
    names = ["synth", "friedman"] + ([] if quick else ["spam", "letter", "shuttle", "diamonds"])
    sets = available(names, data_dir, 2500 if quick else 125_000)
    cases = [(data.name, _standardised(data, 100_000), data.regression) for data in sets]
    cases.append(("text", _text(*((1500, 5000) if quick else (50_000, 100_000))), False))
    classifiers = {
        "squared hinge": ({}, svm.LinearSVC),
        "hinge": ({"loss": "hinge"}, partial(svm.LinearSVC, loss="hinge")),
        "logistic": ({"loss": "logistic"}, lambda: OneVsRestClassifier(LogisticRegression(solver="liblinear"))),
        "L1": ({"penalty": "l1"}, partial(svm.LinearSVC, penalty="l1")),
    }
    for name, case, regression in cases:
        variants = {"epsilon-insensitive": ({}, svm.LinearSVR)} if regression else classifiers
        for variant, (settings, peer) in variants.items():
            ours = partial(hedgerow.LinearSVR if regression else hedgerow.LinearSVC, standardize=False, **settings)
            yield _compare("linear SVM fit", f"{name}, {variant}", case, {OURS: ours, "LIBLINEAR": peer}, 1.5)[0]


def _fit_large(kind: str, n_rows: int) -> tuple[float, float, float]:
    """(seconds, peak GB, test accuracy) of one fit. It runs in a process of its own, so that the peak is its own."""
    X, value = make_friedman1(n_rows + 5000, 20, noise=1.0, random_state=0)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), value > np.median(value)
    model = {
        "exact": hedgerow.SVC,
        "landmarks": lambda: hedgerow.LinearSVC(kernel="rbf", n_landmarks=200, random_state=0),
        "landmarks, KernelLDA": lambda: hedgerow.KernelLDA(n_landmarks=200, random_state=0),
        "peer": lambda: make_pipeline(Nystroem(n_components=200, random_state=0), svm.LinearSVC()),
    }[kind]()
    model.fit(X[:3000], y[:3000])
    start = time.perf_counter()
    model.fit(X[:n_rows], y[:n_rows])
    elapsed = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return elapsed, peak, model.score(X[n_rows:], y[n_rows:])


def _large_rows(quick: bool) -> Iterator[Row]:
    def measured(kind: str, n_rows: int) -> tuple[float, float, float]:
        # A child's peak starts at its parent's, so the children come from a small server process.
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
            return process.submit(_fit_large, kind, n_rows).result()

    sizes = [("exact", 100_000), ("landmarks", 100_000), ("landmarks", 1_000_000), ("landmarks, KernelLDA", 1_000_000)]
    for kind, n_rows in [("exact", 4000), ("landmarks", 4000)] if quick else sizes:
        elapsed, peak, accuracy = measured(kind, n_rows)
        case, note = f"{n_rows:,} rows, {kind}", f"{elapsed:.1f} s, test accuracy {accuracy:.4f}"
        if kind == "exact":
            yield Row("SVM peak memory", case, peak, 2.0, "the budget", "GB", target=1.0, note=note)
        elif n_rows <= 100_000:
            peer_elapsed, peer_peak, peer_accuracy = measured("peer", n_rows)
            peer, note = "Nystroem + LIBLINEAR", f"test accuracy {accuracy:.4f} against {peer_accuracy:.4f}"
            yield Row("low-rank fit", case, elapsed, peer_elapsed, peer, target=1.5, note=note)
            yield Row("low-rank peak memory", case, peak, peer_peak, peer, "GB")
        else:
            yield Row("low-rank peak memory", case, peak, None, "", "GB", note=note)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with the public data sets")
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    arguments = parser.parse_args()
    for row in run(arguments.data, arguments.quick):
        versus = "" if row.advantage is None else f"{row.advantage:.2f}x {row.peer}"
        print(f"{row.work:22} {row.case:36} {row.ours:10.4g} {row.unit:2} {versus:28} {row.note}")
