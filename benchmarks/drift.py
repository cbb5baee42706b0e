"""Drift on real tables, offline: false alarms on ordinary rows, and which changes are named. Nothing is timed.

A job's model and reference are made from 80% of a table. Traffic is drawn with replacement from the other 20%, and goes
through a server's own sampling and counting. A window of 200,000 rows thus repeats those rows many times, and keeps
their own sampling error, as the reference keeps its. Each table is split anew several times.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import quality_tables
from benchmarks.harness import Row, load
from hedgerow.data.inputs.tables import as_table
from hedgerow.data.preparation import prepare
from hedgerow.monitoring.counting import RowCounter
from hedgerow.monitoring.drift import find_drift
from hedgerow.monitoring.reference import TOTALS, Reference
from hedgerow.monitoring.sampling import RowSample
from hedgerow.selection.recipe import Recipe
from hedgerow.selection.training import train
from hedgerow_services.report.data import report_data
from hedgerow_services.training.references import reference_of

TABLES = ("penguins", "vote", "soybean", "shuttle")  # besides those in the folder `quality`
N_SPLITS, WINDOWS_PER_SPLIT = 5, 20
UNITS = {"x 1000": 1000, "/ 100": 0.01, "x 2.2": 2.2}
NEW_CATEGORY_SHARES = (0.2, 0.05)

_MOST_ROWS, _MOST_COLUMNS_CHANGED = 15_000, 12


class Watched:
    """A trained model, and rows that it has never seen."""

    def __init__(self, table: pd.DataFrame, target: str, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        table = table.dropna(subset=target).sample(frac=1, random_state=seed)[:_MOST_ROWS]
        cut = len(table) * 4 // 5
        data = prepare(as_table(table[:cut]), target).data
        trained = train(Recipe("cart", {"max_depth": 8, "min_samples_leaf": 5}, folds=2), data)
        report = json.dumps(report_data(trained, data)).encode()
        self.reference = Reference.from_json(reference_of(trained, data, report, is_training_data=True))
        self.model, self.schema = trained.model, trained.model.schema_
        self.new = table[cut:][[column.name for column in self.schema.columns]]
        self.counter = RowCounter(self.reference.histograms, self.model)
        self._encoded = self.schema.inspect(self.new)
        self._outputs = self.model.predict_encoded(self._encoded.matrix)

    def alarms(self, n_rows: int) -> list[str]:
        """In a window of ordinary rows, every one of them counted. The answers have the name ""."""
        weights = np.bincount(self.rng.integers(len(self.new), size=n_rows), minlength=len(self.new)).astype(float)
        counts = self.counter.count(self._encoded.matrix, self._encoded.unseen, self._outputs, weights)
        counts[TOTALS.index("squared_weights") - len(TOTALS)] = n_rows  # the weights are repeats, and no sampling
        return self._named(counts)

    def named(self, rows: pd.DataFrame) -> list[str]:
        """After these rows have come in calls of 50."""
        sample, (matrix, unseen, *_) = RowSample(self.counter, len(self.schema.features)), self.schema.inspect(rows)
        outputs = self.model.predict_encoded(matrix)
        for start in range(0, len(rows), 50):
            own = {name: at[(start <= at) & (at < start + 50)] - start for name, at in unseen.items()}
            sample.add(matrix[start : start + 50], own, outputs[start : start + 50])
        return self._named(sum(chunk.counts for chunk in sample.take()[1]))

    def changes(self) -> Iterator[tuple[str, list[str], pd.DataFrame]]:
        """Each kind of change, on columns drawn at random: its name, the columns, and 1,000 changed rows."""
        rows = self.new.sample(1000, replace=True, random_state=0).reset_index(drop=True)
        columns = [self.schema.columns[at] for at in self.rng.permutation(self.schema.width)[:_MOST_COLUMNS_CHANGED]]
        numbers = [each.name for each in columns if each.kind == "number" and rows[each.name].dtype.kind in "iuf"]
        for column in columns:
            yield "emptied column", [column.name], rows.assign(**{column.name: None})
            for share in NEW_CATEGORY_SHARES if column.kind == "category" else ():
                changed = rows[column.name].astype(object).mask(self.rng.random(len(rows)) < share, "something new")
                yield f"new category in {share:.0%}", [column.name], rows.assign(**{column.name: changed})
        for name in numbers:
            for unit, factor in UNITS.items():
                yield f"unit {unit}", [name], rows.assign(**{name: rows[name] * float(factor)})
        for first, second in zip(numbers[::2], numbers[1::2], strict=False):
            yield "swapped pair", [first, second], rows.assign(**{first: rows[second], second: rows[first]})

    def _named(self, counts: np.ndarray) -> list[str]:
        return list(
            dict.fromkeys(each.histogram.column for each in find_drift(self.reference, counts) if each.problems)
        )


def run(data_dir: Path | None, quick: bool) -> Iterator[Row]:
    tried, missed = Counter(), defaultdict(list)
    for name, table, target in _tables(data_dir, quick):
        models = [Watched(table, target, seed) for seed in range(1 if quick else N_SPLITS)]
        for n_rows in (200, 200_000):
            alarms = [model.alarms(n_rows) for model in models for _ in range(WINDOWS_PER_SPLIT)]
            note = ", ".join(f"{column or 'answers'} {n}" for column, n in Counter(chain(*alarms)).items())
            quiet = 100 * np.mean([not any(found) for found in alarms])
            yield Row(f"quiet windows of {n_rows:,} rows", name, quiet, unit="%", note=note)
        for change, columns, rows in models[0].changes():
            tried[change] += 1
            if not set(columns) <= set(models[0].named(rows)):
                missed[change].append(f"{name}: {' and '.join(columns)}")
    for change, count in sorted(tried.items()):
        note = f"{count - len(missed[change])} of {count}" + "".join(f"; not {each}" for each in missed[change])
        yield Row("named within 1,000 rows", change, 100 * (1 - len(missed[change]) / count), unit="%", note=note)


def _tables(data_dir: Path | None, quick: bool) -> Iterator[tuple[str, pd.DataFrame, str]]:
    for name in ["friedman"] if quick or data_dir is None else TABLES:
        data = load(name, data_dir, 2000)
        labels = np.concatenate([data.y_train, data.y_test])
        yield (
            name,
            pd.concat([data.X_train, data.X_test]).assign(label=labels if data.regression else labels.astype(str)),
            "label",
        )
    for problem in () if quick else quality_tables.recorded(data_dir):
        yield problem.name, problem.whole("label"), "label"
