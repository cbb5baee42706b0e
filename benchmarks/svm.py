"""Kernel and linear SVMs beside LIBSVM and LIBLINEAR (through scikit-learn) and oneDAL.

Every contender gets the same standardised float32 rows, C, gamma and tolerance.
`run(..., only=TEXT)` takes the cases whose "group: name" contains the text, such as "kernel: letter" or "large:".
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_classification, make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import hedgerow
from benchmarks.harness import (
    OURS,
    REGRESSION,
    Row,
    Split,
    against_fastest,
    in_new_process,
    load,
    present,
    resident_bytes,
    seconds,
    split,
)
from benchmarks.turns import in_turns, timed_fits

_COMPARED_ROWS = 1000  # of a kernel model's test rows, since LIBSVM predicts slowly
Case = tuple[Any, np.ndarray, Any, np.ndarray]  # training rows and targets, then test rows and targets
Contenders = dict[str, Callable[[], Any]]
Measurements = Iterator[tuple[str, Callable[[str], Iterator[Row]]]]  # each case's name, and what measures it


class Problem(NamedTuple):
    name: str
    load: Callable[[], Case]
    estimator: str  # the name of Hedgerow's class
    settings: dict[str, Any]
    make_peer: Callable[[], Any] | None = None  # of a linear problem

    def shared_settings(self, case: Case) -> dict[str, Any]:
        is_linear = self.make_peer is not None
        return self.settings if is_linear else {"C": 10.0, "gamma": 1 / case[0].shape[1], **self.settings}

    def our_settings(self, case: Case) -> dict[str, Any]:
        return {"standardize": False, **self.shared_settings(case)}


def run(data_dir: Path | None, quick: bool, only: str = "") -> Iterator[Row]:
    groups = {
        "kernel": ((each.name, partial(_kernel_rows, each)) for each in kernel_problems(data_dir, quick)),
        "linear": ((each.name, partial(_linear_rows, each)) for each in linear_problems(data_dir, quick)),
        "large": _large_cases(quick),
    }
    for group, cases in groups.items():
        for name, measure in cases:
            if only in f"{group}: {name}":
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", ConvergenceWarning)  # the notes show what stopping cost
                    rows = list(measure(name))
                yield from rows


def _loaders(names: list[str], data_dir: Path | None, generated_rows: int) -> dict[str, Callable[[], Split]]:
    return {name: cache(partial(load, name, data_dir, generated_rows)) for name in present(names, data_dir)}


def _standardised(loader: Callable[[], Split], most_rows: int) -> Case:
    data = loader()
    train, test = (np.nan_to_num(rows[:most_rows]) for rows in data.arrays())
    y_train, y_test = data.y_train[:most_rows], data.y_test[:most_rows]
    mean, deviation = train.mean(axis=0), train.std(axis=0) + np.float32(1e-6)
    if data.regression:
        y_train, y_test = ((y - y_train.mean()) / y_train.std() for y in (y_train, y_test))
    return (train - mean) / deviation, y_train, (test - mean) / deviation, y_test


def _generated(n_rows: int, n_columns: int, **options: Any) -> Split:
    shape = {"n_informative": 16, "class_sep": 1.5, **options}
    return split("", *make_classification(n_rows * 5 // 4, n_columns, random_state=1, **shape), regression=False)


def _one_hot(n_rows: int, n_columns: int) -> Split:
    """Ten categories whose levels are ever rarer, and a noisy label from the sum of the levels' effects."""
    rng, n_levels = np.random.default_rng(0), n_columns // 10
    levels = rng.geometric(4 / n_levels, (n_rows * 5 // 4, 10)) % n_levels
    X = np.eye(n_levels)[levels].reshape(len(levels), -1)
    return split("", X, X @ rng.normal(size=X.shape[1]) + rng.normal(0, 2, len(X)) > 0, regression=False)


def _smooth_target(n_rows: int, n_columns: int) -> Split:
    return split("", *make_friedman1(n_rows * 5 // 4, n_columns, noise=1.0, random_state=0), regression=True)


def _compare(work: str, name: str, case: Case, contenders: Contenders) -> tuple[Row, dict[str, Any]]:
    """The row for fitting, and the fitted models."""
    X, y, X_test, y_test = case
    timed = timed_fits({who: lambda make=make: make().fit(X, y) for who, make in contenders.items()})
    models, times = {who: fit.model for who, fit in timed.items()}, {who: fit.seconds for who, fit in timed.items()}
    note = ", ".join(f"{contender} {model.score(X_test, y_test):.4f}" for contender, model in models.items())
    return against_fastest(work, name, times, note=f"test score: {note}"), models


def _kernel_contenders(problem: Problem, case: Case) -> Contenders:
    from sklearnex import svm as onedal

    name, settings = problem.estimator, problem.shared_settings(case)
    return {
        OURS: partial(getattr(hedgerow, name), **problem.our_settings(case)),
        "LIBSVM": partial(getattr(svm, name), cache_size=1024, **settings),
        "oneDAL": partial(getattr(onedal, name), cache_size=1024, **settings),
    }


def kernel_problems(data_dir: Path | None, quick: bool) -> Iterator[Problem]:
    names = ["synth", "friedman"] + ([] if quick else ["spam", "letter", "shuttle", "fashion", "diamonds", "ames"])
    for name, loader in _loaders(names, data_dir, 25_000).items():
        most_rows = 600 if quick else 10_000 if name in REGRESSION else 50_000
        yield Problem(name, partial(_standardised, loader, most_rows), "SVR" if name in REGRESSION else "SVC", {})
    medium = (400 if quick else 6000, 30)
    shapes: dict[str, tuple[Callable[..., Split], tuple[int, int], dict[str, Any]]] = {
        "200 rows": (_generated, (200, 20), {}),
        **{f"C={C:g}": (_generated, medium, {"C": C}) for C in (0.01, 1.0, 1000.0)},
        **{f"{kernel} kernel": (_generated, medium, {"kernel": kernel, "C": 1.0}) for kernel in ("linear", "poly")},
    }
    if not quick:
        noisy = partial(_generated, class_sep=1.0, flip_y=0.3)
        shapes |= {
            "200 classes": (partial(_generated, n_classes=200), (4000, 30), {}),
            "500 rows, noisy": (noisy, (500, 20), {"C": 1.0}),
            "3,000 rows, noisy": (noisy, (3000, 30), {}),
            "2% positive": (partial(_generated, weights=[0.98]), medium, {}),
            "one-hot": (_one_hot, (3000, 200), {"C": 1.0}),
            "500 columns": (_generated, (2500, 500), {}),
            "5,000 columns": (_generated, (1500, 5000), {}),
            "100 columns": (_smooth_target, (3000, 100), {}),
        }
    for name, (generate, shape, settings) in shapes.items():
        estimator = "SVR" if generate is _smooth_target else "SVC"
        yield Problem(name, partial(_standardised, partial(generate, *shape), shape[0]), estimator, settings)


def _kernel_rows(problem: Problem, name: str) -> Iterator[Row]:
    case, regression = problem.load(), problem.estimator == "SVR"
    compared = *case[:2], case[2][:_COMPARED_ROWS], case[3][:_COMPARED_ROWS]
    row, models = _compare(f"{problem.estimator} fit", name, compared, _kernel_contenders(problem, case))
    yield replace(row, note=f"{row.note}; {_agreement(models[OURS], models['LIBSVM'], compared, regression)}")
    for work, rows in (("SVM batch prediction", case[2]), ("SVM one row", case[2][:1])):
        calls = {who: partial(model.predict, rows) for who, model in models.items()}
        calls[OURS]()  # loads the compiled code
        measures = {who: partial(seconds, call, budget=0.04, most=1000) for who, call in calls.items()}
        yield against_fastest(work, name, in_turns(measures, 3, drops_slow_peers=True))


def _agreement(ours: Any, libsvm: Any, case: Case, regression: bool) -> str:
    """How far the answers are from LIBSVM's and, where there is a single problem, the dual objective."""
    mine, theirs = ours.predict(case[2]), libsvm.predict(case[2])
    note = f"largest difference {abs(mine - theirs).max():.2g}" if regression else f"same {np.mean(mine == theirs):.2%}"
    if len(libsvm.intercept_) == 1:
        ratio = _dual_objective(ours, libsvm, case, regression) / _dual_objective(libsvm, libsvm, case, regression)
        note += f", dual objective {ratio - 1:+.4%}"
    return f"beside LIBSVM: {note}"


def _dual_objective(model: Any, settings: Any, case: Case, regression: bool) -> float:
    """In float64, with the kernel and the tube of `settings`."""
    alpha, vectors = model.dual_coef_[0], case[0][model.support_].astype(np.float64)
    kernel = {"gamma": settings.gamma, "degree": settings.degree, "coef0": settings.coef0, "filter_params": True}
    pulls = [pairwise_kernels(part, vectors, settings.kernel, **kernel) @ alpha for part in np.array_split(vectors, 8)]
    gain = case[1][model.support_] @ alpha - settings.epsilon * abs(alpha).sum() if regression else abs(alpha).sum()
    return float(gain - alpha @ np.concatenate(pulls) / 2)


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


def linear_problems(data_dir: Path | None, quick: bool) -> Iterator[Problem]:
    names = ["synth", "friedman"] + ([] if quick else ["spam", "letter", "shuttle", "diamonds"])
    cases: dict[str, Callable[[], Case]] = {
        name: partial(_standardised, loader, 50_000)
        for name, loader in _loaders(names, data_dir, 1000 if quick else 62_500).items()
    }
    cases["text"] = cache(partial(_text, *((800, 5000) if quick else (50_000, 100_000))))
    classifiers = {
        "squared hinge": ({}, svm.LinearSVC),
        "hinge": ({"loss": "hinge"}, partial(svm.LinearSVC, loss="hinge")),
        "logistic": ({"loss": "logistic"}, lambda: OneVsRestClassifier(LogisticRegression(solver="liblinear"))),
        "L1": ({"penalty": "l1"}, partial(svm.LinearSVC, penalty="l1")),
    }
    for name, case in cases.items():
        regression = name in REGRESSION
        variants = {"epsilon-insensitive": ({}, svm.LinearSVR)} if regression else classifiers
        for variant, (settings, peer) in variants.items():
            yield Problem(f"{name}, {variant}", case, "LinearSVR" if regression else "LinearSVC", settings, peer)


def _linear_rows(problem: Problem, name: str) -> Iterator[Row]:
    case = problem.load()
    ours = partial(getattr(hedgerow, problem.estimator), **problem.our_settings(case))
    yield _compare("linear SVM fit", name, case, {OURS: ours, "LIBLINEAR": problem.make_peer})[0]


def _fit_large(kind: str, n_rows: int) -> tuple[float, float, float]:
    """(seconds, peak GB, test accuracy) of one fit. It needs a process of its own.

    The exact fit has columns enough for its kernel values to be cached, which is when it takes most memory.
    """
    X, value = make_friedman1(n_rows + 5000, 100 if kind == "exact" else 20, noise=1.0, random_state=0)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), value > np.median(value)
    model = {
        "exact": hedgerow.SVC,
        "landmarks": lambda: hedgerow.LinearSVC(kernel="rbf", n_landmarks=200, random_state=0),
        "landmarks, KernelLDA": lambda: hedgerow.KernelLDA(n_landmarks=200, random_state=0),
        "peer": lambda: make_pipeline(Nystroem(n_components=200, random_state=0), svm.LinearSVC()),
    }[kind]()
    model.fit(X[:3000], y[:3000])
    elapsed = seconds(partial(model.fit, X[:n_rows], y[:n_rows]), most=1)
    return elapsed, resident_bytes("VmHWM") / 1e9, model.score(X[n_rows:], y[n_rows:])


def _large_cases(quick: bool) -> Measurements:
    sizes = [("exact", 100_000), ("landmarks", 100_000), ("landmarks", 1_000_000), ("landmarks, KernelLDA", 1_000_000)]
    for kind, n_rows in [("exact", 4000), ("landmarks", 4000), ("landmarks, KernelLDA", 4000)] if quick else sizes:
        yield f"{n_rows:,} rows, {kind}", partial(_large_rows, kind, n_rows)


def _large_rows(kind: str, n_rows: int, name: str) -> Iterator[Row]:
    elapsed, peak, accuracy = in_new_process(_fit_large, kind, n_rows)
    note = f"{elapsed:.1f} s, test accuracy {accuracy:.4f}"
    if kind == "exact":
        yield Row("SVM peak memory", name, peak, unit="GB", note=note)
    elif kind == "landmarks" and n_rows <= 100_000:
        peer_elapsed, peer_peak, peer_accuracy = in_new_process(_fit_large, "peer", n_rows)
        peer, note = "Nystroem + LIBLINEAR", f"test accuracy {accuracy:.4f} against {peer_accuracy:.4f}"
        yield Row("low-rank fit", name, elapsed, peer_elapsed, peer, note=note)
        yield Row("low-rank peak memory", name, peak, peer_peak, peer, "GB")
    else:
        yield Row("low-rank peak memory", name, peak, unit="GB", note=note)
