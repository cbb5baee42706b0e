"""Reading a large CSV file, starting the command, and `train` and `predict` from a shell."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import FILES, Row, load, seconds
from hedgerow_services.files import read_table
from hedgerow_services.local.stack import running_stack
from hedgerow_services.settings import Settings

_HEDGEROW = ("-m", "hedgerow_services")
_PEER = "Polars + scikit-learn script"
_PEER_TRAIN = """
import pickle, sys, polars as pl
from sklearn.ensemble import RandomForestClassifier
table = pl.read_csv(sys.argv[1])
y = table.drop_in_place(sys.argv[2]).to_numpy()
model = RandomForestClassifier(n_jobs=-1, oob_score=True).fit(table, y)
with open(sys.argv[3], "wb") as file:
    pickle.dump(model, file, protocol=5)
"""
_PEER_PREDICT = """
import pickle, sys, polars as pl
with open(sys.argv[2], "rb") as file:
    model = pickle.load(file)
probabilities = model.predict_proba(pl.read_csv(sys.argv[1])[list(model.feature_names_in_)])
labels = pl.Series("prediction", model.classes_[probabilities.argmax(axis=1)].tolist())
pl.DataFrame(probabilities).insert_column(0, labels).write_csv(sys.stdout.buffer)
"""


def run(data_dir: Path | None, quick: bool) -> list[Row]:
    with TemporaryDirectory(prefix="hedgerow-") as name:
        folder = Path(name)
        rows = [_reading(folder, case, 1 if quick else 500) for case in ("numbers", "mixed")]
        settings = Settings(home=folder / "home", redis_url=None, token=None, warm_up=False, log_level="WARNING")
        with running_stack(settings, port=0) as address:
            environment = os.environ | settings.model_copy(update={"address": address}).as_environment()
            return rows + _commands(folder, *_training_file(folder, data_dir, quick), environment, 1 if quick else 5)


def _reading(folder: Path, case: str, megabytes: int) -> Row:
    """Ours also finds the encoding and the header, checks each row, and codes the categories."""
    rng, n_rows, path = np.random.default_rng(0), 5000, folder / "large.csv"
    table = pl.DataFrame({f"measure{position}": rng.normal(0, 100, n_rows).round(4) for position in range(12)})
    if case == "mixed":
        table = table.with_columns(
            count=rng.integers(1000, size=n_rows),
            gappy=pl.Series(rng.random(n_rows).round(4)).set(pl.Series(rng.random(n_rows) < 0.1), None),
            city=rng.choice([f"city {number}" for number in range(200)], n_rows),
            outcome=rng.choice(["kept", "returned"], n_rows),
        )
    header, _, body = table.write_csv().encode().partition(b"\n")
    with path.open("wb") as file:
        file.write(header + b"\n")
        while file.tell() < megabytes * 10**6:
            file.write(body)
    assert len(read_table(path).rows) == pl.read_csv(path).height
    ours, theirs = (seconds(partial(read, path), budget=12, most=5) for read in (read_table, pl.read_csv))
    return Row("read CSV", f"{case}, {megabytes} MB", ours, theirs, "bare Polars", target=1 / 1.5)


def _training_file(folder: Path, data_dir: Path | None, quick: bool) -> tuple[Path, str]:
    file, target = FILES["letter"]
    if data_dir and not quick and (data_dir / file).exists():
        return data_dir / file, target
    generated, path = load("synth", None, 500 if quick else 25_000), folder / "synth.csv"
    generated.X_train.add_prefix("x").assign(label=generated.y_train).to_csv(path, index=False)
    return path, "label"


def _commands(folder: Path, path: Path, target: str, environment: dict[str, str], most: int) -> list[Row]:
    """Each is a fresh process; ours talk to a stack that is already running."""

    def timed(*arguments: object) -> float:
        command = [sys.executable, *map(str, arguments)]
        start = partial(subprocess.run, command, env=environment, capture_output=True, check=True)
        start()
        return seconds(start, budget=10, most=most)

    pickled = folder / "model.pickle"
    train = timed(*_HEDGEROW, "train", path, "--target", target, "--name", "timed")
    predict = timed(*_HEDGEROW, "predict", "timed", path)
    return [
        Row("hedgerow train", path.stem, train, timed("-c", _PEER_TRAIN, path, target, pickled), _PEER),
        Row("hedgerow predict", path.stem, predict, timed("-c", _PEER_PREDICT, path, pickled), _PEER),
        *(
            Row("start-up", f"hedgerow {argument}", timed(*_HEDGEROW, argument), None, "", note="aim: about 0.5 s")
            for argument in ("--help", "models")
        ),
    ]
