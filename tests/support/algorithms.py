"""Small estimators whose fits can be watched, held up and broken, for testing what surrounds an estimator."""

import os
import signal
import time
import warnings
from pathlib import Path
from typing import Literal

import numpy as np
from scipy import sparse
from sklearn.base import clone

import hedgerow
from hedgerow.catalogue import ALGORITHMS, Algorithm
from hedgerow.estimator import Classifier, estimator
from hedgerow.selection.work import Runner
from hedgerow.svm.memory import require_fit_memory


@estimator
class Centroids(Classifier):
    """The nearer a class's mean, the more probable the class. Its members are all alike."""

    sharpness: float = 1.0
    n_estimators: int = 1
    disjoint: bool = False
    folder: str | None = None  # each member appends "pid member rows" to the file `trace` here
    wait_from: int | None = None  # members from this one on wait for the file `go`
    fault: Literal["die", "raise", "memory", "refuse", "hang", "warn", None] = None
    spares_leader: bool = False  # the fault waits for the file `leader-PID`, and spares that worker's children

    has_default_members, merge_reads_rows = True, False

    @property
    def is_disjoint(self):
        return self.disjoint

    @property
    def consults_validation(self):
        return False

    def _fit(self, data, progress):
        self._grow(data, range(self.n_estimators), progress)

    def fit_part(self, data, members, progress, rows_taken=False):
        part = clone(self)
        part._start_fit(data)
        part._grow(data, members, progress)
        return part

    def merge(self, parts, data):
        self._start_fit(data)
        self.centres_ = np.mean([part.centres_ for part in parts], axis=0)
        return self

    def member_rows(self, n_rows, member):
        return np.arange(member, n_rows, self.n_estimators)

    def predict_encoded(self, matrix):
        distances = ((_dense(matrix)[:, None] - self.centres_) ** 2).sum(axis=2)
        odds = np.exp(-self.sharpness * (distances - distances.min(axis=1, keepdims=True)) / 2)
        return odds / odds.sum(axis=1, keepdims=True)

    def _grow(self, data, members, progress):
        for member in members:
            if self.folder:
                with Path(self.folder, "trace").open("a") as trace:
                    print(os.getpid(), member, len(data), file=trace)
            self._misbehave(data)
            while self.wait_from is not None and member >= self.wait_from and not Path(self.folder, "go").exists():
                progress.report(0.5, "held up")
                time.sleep(0.02)
        in_class = np.eye(data.n_classes)[data.y]
        self.centres_ = in_class.T @ _dense(data.X) / np.maximum(in_class.sum(axis=0), 1)[:, None]

    def _misbehave(self, data):
        while self.spares_leader and not any(Path(self.folder).glob("leader-*")):
            time.sleep(0.02)
        if self.spares_leader and Path(self.folder, f"leader-{os.getppid()}").exists():
            return
        if self.fault == "refuse":
            require_fit_memory(2**70, "the fit", "try a larger machine")
        if self.fault == "memory":
            raise MemoryError
        if self.fault == "warn":
            warnings.warn(f"fitted on {len(data)} rows", stacklevel=1)
        if self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "raise":
            raise KeyError("a value from the user's rows")
        if self.fault == "hang":
            time.sleep(600)

    def _check_state(self):
        pass


class AlwaysSharing(Runner):
    """Cuts every fit into parts, and does them here."""

    def is_worth_sharing(self, cost):
        return True


def _dense(matrix):
    return np.nan_to_num(matrix.toarray() if sparse.issparse(matrix) else matrix)


def register(monkeypatch):
    """Put `Centroids` in the catalogue, as "centroids"."""
    monkeypatch.setattr(hedgerow, "Centroids", Centroids, raising=False)
    entry = Algorithm("for tests", "Centroids", None, search_space={"sharpness": [0.01, 1.0, 100.0]})
    monkeypatch.setitem(ALGORITHMS, "centroids", entry)
