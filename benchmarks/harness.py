"""What the benchmarks share: the data sets, the clock, and the row that each measurement yields."""

import ctypes
import gc
import math
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1

FILES = {
    "spam": ("spam.csv", "type"),
    "letter": ("letter.csv", "lettr"),
    "shuttle": ("shuttle.csv", "Class"),
    "fashion": ("fashion.parquet", "label"),
    "vote": ("vote.csv", "Class"),
    "soybean": ("soybean.csv", "class"),
    "penguins": ("penguins.csv", "species"),
    "diamonds": ("diamonds.csv", "price"),
    "ames": ("ames.csv", "Sale_Price"),
}
REGRESSION = ("diamonds", "ames", "friedman")
BATCH_ROWS = 10_000
OURS = "Hedgerow"

Predictor = Callable[[Any], Any]


@dataclass(frozen=True)
class Row:
    """One measurement beside the best peer's. Rows of one `work` are summed up by their geometric mean."""

    work: str  # "forest fit"
    case: str  # "letter"
    ours: float
    theirs: float | None = None
    peer: str = ""  # begins with "our" if it is a baseline of our own, and no other product
    unit: str = "s"
    _: KW_ONLY
    higher_is_better: bool = False
    note: str = ""  # quality, or whatever else qualifies the figures

    def __post_init__(self) -> None:
        if not (math.isfinite(self.ours) and math.isfinite(self.theirs or 0)):
            raise ValueError(f"a figure is not finite, and would drop out of every summary: {self}")

    @property
    def advantage(self) -> float | None:
        """How many times better than the peer; below 1, the peer wins."""
        if self.theirs is None:
            return None
        return self.ours / self.theirs if self.higher_is_better else self.theirs / self.ours


@dataclass(frozen=True)
class Split:
    """80% of a data set to fit and 20% to test, as data frames."""

    name: str
    X_train: pd.DataFrame
    y_train: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray
    regression: bool

    @property
    def has_categories(self) -> bool:
        return self.X_train.select_dtypes(exclude="number").shape[1] > 0

    def frames(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The training and test rows, with text as categories."""
        both = pd.concat([self.X_train, self.X_test])
        both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
        return both[: len(self.X_train)], both[len(self.X_train) :]

    def arrays(self, dtype: Any = np.float32) -> tuple[np.ndarray, np.ndarray]:
        """The training and test rows as plain numbers, with categories as codes, for peers that need that."""
        both = pd.concat([self.X_train, self.X_test])
        for name in both.select_dtypes(exclude="number"):
            both[name] = both[name].astype("category").cat.codes.replace(-1, np.nan)
        numbers = np.ascontiguousarray(both.to_numpy(dtype))
        return numbers[: len(self.X_train)], numbers[len(self.X_train) :]


def split(name: str, X: Any, y: Any, regression: bool, seed: int = 0) -> Split:
    frame = pd.DataFrame(X).rename(columns=str)
    targets = np.asarray(y, np.float64) if regression else pd.factorize(np.asarray(y), sort=True)[0]
    train, test = np.split(np.random.default_rng(seed).permutation(len(frame)), [int(0.8 * len(frame))])
    return Split(name, frame.iloc[train], targets[train], frame.iloc[test], targets[test], regression)


def load(name: str, data_dir: Path | None, generated_rows: int = 125_000, seed: int = 0) -> Split:
    """A file of the data folder, or one of the generated sets "synth" and "friedman"."""
    if name == "synth":
        X, y = make_classification(
            generated_rows, 28, n_informative=16, n_clusters_per_class=8, flip_y=0.05, random_state=0
        )
    elif name == "friedman":
        X, y = make_friedman1(generated_rows, 12, noise=1.0, random_state=0)
    else:
        assert data_dir is not None
        file, target = FILES[name]
        X = pd.read_parquet(data_dir / file) if file.endswith(".parquet") else _read_csv(data_dir / file)
        y = X.pop(target)
    return split(name, X, y, name in REGRESSION, seed)


def present(names: list[str], data_dir: Path | None) -> list[str]:
    """The named sets that are generated or in the data folder."""
    return [name for name in names if name not in FILES or (data_dir and (data_dir / FILES[name][0]).exists())]


def available(names: list[str], data_dir: Path | None, generated_rows: int = 125_000) -> Iterator[Split]:
    return (load(name, data_dir, generated_rows) for name in present(names, data_dir))


def seconds(work: Callable[[], object], budget: float = 1.5, most: int = 9) -> float:
    """The median time of up to `most` runs, stopping once `budget` seconds are spent. Warm the work up first."""
    times: list[float] = []
    while len(times) < most and sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def resident_bytes(field: str) -> int:
    """Of this process, on Linux: "VmRSS" is now, and "VmHWM" is the most so far."""
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def peak_growth(work: Callable[[], object]) -> int:
    """The bytes by which the process's resident memory rises at most during the work."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_bytes("VmRSS")
    work()
    return resident_bytes("VmHWM") - before


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """For work whose peak of memory must be its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def answering(model: Any) -> Predictor:
    return getattr(model, "predict_proba", model.predict)


def prediction_calls(way: Predictor, rows: Any, as_dicts: bool = False) -> tuple[Callable[[], object], ...]:
    """What answers a batch, and what answers the next single row. A row of a data frame can be given as a dict."""
    places = np.arange(BATCH_ROWS) % rows.shape[0]
    batch = rows.iloc[places] if isinstance(rows, pd.DataFrame) else rows[places]
    if as_dicts and isinstance(rows, pd.DataFrame):
        singles = [[record] for record in batch[:500].to_dict("records")]
    else:
        singles = [batch[row : row + 1] for row in range(500)]
    way(singles[0])
    return partial(way, batch), map(way, cycle(singles)).__next__


def against_fastest(work: str, case: str, times: dict[str, float], **details: Any) -> Row:
    """From every contender's time, with Hedgerow's under `OURS`."""
    peer = min((name for name in times if name != OURS), key=times.__getitem__)
    return Row(work, case, times[OURS], times[peer], peer, **details)


def _read_csv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, keep_default_na=False, na_values=["", "NA"])
