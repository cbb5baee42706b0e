"""The process in which `versions` times one checkout. It uses only what release 0.1.0 has too."""

import pickle
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

import hedgerow
from benchmarks.harness import answering, prediction_calls, seconds
from benchmarks.turns import await_idle_threads
from hedgerow.catalogue import build
from hedgerow_services import Client


class Worker:
    """Holds one case at a time. A method that times predictions follows `fit_seconds`."""

    def folder(self) -> Path:
        return Path(hedgerow.__file__).parent

    def prepare(self, maker: str | tuple[str, str], parameters: dict[str, Any], X: Any, y: Any, X_test: Any) -> None:
        """`maker` is the name of an estimator's class, or an algorithm and a task."""
        self._model = getattr(hedgerow, maker)(**parameters) if isinstance(maker, str) else build(*maker, parameters)
        self._X, self._y, self._X_test, self._calls = X, y, X_test, None
        clone(self._model).fit(X[:2000], y[:2000])  # loads the compiled code

    def fit_seconds(self) -> float:
        return seconds(partial(self._model.fit, self._X, self._y), budget=0.05)

    def score(self, y_test: np.ndarray) -> float:
        return float(self._model.score(self._X_test, y_test))

    def publish(self, address: str, token: str, name: str) -> None:
        """From now on, predictions go through this checkout's client."""
        client = Client(address, token=token, timeout=600)
        client.import_model(name, self._model)
        self._calls = prediction_calls(partial(client.predict, name), self._X_test)

    def batch_seconds(self) -> float:
        return seconds(self._prediction_calls()[0], budget=0.04)

    def row_seconds(self) -> float:
        return seconds(self._prediction_calls()[1], budget=0.02, most=3000)

    def _prediction_calls(self) -> tuple[Any, Any]:
        self._calls = self._calls or prediction_calls(answering(self._model), self._X_test, as_dicts=True)
        return self._calls


def main() -> None:
    warnings.simplefilter("ignore")
    worker = Worker()
    while sys.stdin.buffer.peek():
        method, arguments = pickle.load(sys.stdin.buffer)
        result = getattr(worker, method)(*arguments)
        await_idle_threads()  # before the other checkout's turn
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
