"""Text and many categories: what they add to a model, and what they cost."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline, make_union

import hedgerow
from benchmarks.harness import OURS, Row, against_fastest, in_new_process, resident_bytes, seconds
from benchmarks.turns import in_turns, timed_fits
from hedgerow.catalogue import build

_CHARACTERS = 500
_PEER = "scikit-learn's TF-IDF and logistic regression"


def run(data_dir: Path | None, quick: bool) -> Iterator[Row]:
    if data_dir is not None:
        yield from reviews(data_dir / "quality")
    yield from speed(500 if quick else 5000)
    yield in_new_process(many_texts, 5000 if quick else 1_000_000)


def peer():
    grams = {"word": (1, 2), "char_wb": (4, 4)}
    vectorizers = (TfidfVectorizer(analyzer=kind, ngram_range=sizes, min_df=2) for kind, sizes in grams.items())
    return make_pipeline(make_union(*vectorizers), LogisticRegression(C=3.0))


def reviews(folder: Path) -> Iterator[Row]:
    train, test = (pl.read_parquet(folder / f"reviews.{part}.parquet") for part in ("train", "test"))
    theirs = log_loss(test["score"], peer().fit(train["review"], train["score"]).predict_proba(test["review"]))
    for algorithm in ("linear-svm", "boosting", "forest"):
        model = build(algorithm, "classification", {"random_state": 0}).fit(train.drop("score"), train["score"])
        yield Row(
            "log loss on reviews", algorithm, log_loss(test["score"], model.predict_proba(test)), theirs, _PEER, ""
        )


def generated_texts(n_rows: int) -> tuple[pl.DataFrame, np.ndarray]:
    """Words drawn by Zipf's law, each of which moves the log odds a little."""
    rng = np.random.default_rng(0)
    words = np.array(
        ["".join(rng.choice(list("abcdefghilmnoprstu"), rng.integers(3, 9))) for _ in range(30_000)], object
    )
    effects, blocks, labels = rng.normal(0, 0.3, len(words)), [], []
    for start in range(0, n_rows, 20_000):
        drawn = (len(words) ** rng.random((min(20_000, n_rows - start), 100))).astype(np.intp) - 1
        blocks.append(pl.Series("text", [" ".join(row)[:_CHARACTERS] for row in words[drawn].tolist()]))
        odds = effects[drawn[:, :70]].sum(axis=1)
        labels.append(odds - np.median(odds) > rng.logistic(size=len(odds)))
    return pl.concat(blocks).to_frame(), np.concatenate(labels)


def speed(n_rows: int) -> Iterator[Row]:
    X, y = generated_texts(n_rows)
    ours, theirs, texts, case = hedgerow.LinearSVC(), peer(), X["text"].to_list(), f"{n_rows:,} rows"
    fits = timed_fits({OURS: partial(ours.fit, X, y), _PEER: partial(theirs.fit, texts, y)})
    yield against_fastest("text fit", case, {name: fit.seconds for name, fit in fits.items()})
    batches = {OURS: partial(ours.predict, X), _PEER: partial(theirs.predict, texts)}
    times = in_turns({name: partial(seconds, batch, budget=0.3) for name, batch in batches.items()}, 3)
    yield against_fastest("text batch", case, times)
    rows = {OURS: map(ours.encode, cycle(X.to_dicts())), _PEER: map(theirs[0].transform, cycle(zip(texts)))}
    times = in_turns(
        {name: lambda each=each: 1e6 * seconds(each.__next__, 0.2, 1000) for name, each in rows.items()}, 3
    )
    yield against_fastest("encoding one row", f"{_CHARACTERS} characters", times, unit="µs")


def many_texts(n_rows: int) -> Row:
    X, y = generated_texts(n_rows)
    model = hedgerow.GradientBoostingClassifier()
    taken = seconds(partial(model.fit, X, y), most=1)
    note = f"{taken:.0f} s; the table is included; {len(model.schema_.features)} feature(s)"
    peak = resident_bytes("VmHWM") / 1e9
    return Row("peak memory of a fit", f"{n_rows:,} texts of {_CHARACTERS} characters", peak, unit="GB", note=note)
