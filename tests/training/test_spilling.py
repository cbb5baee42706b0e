"""Keeping a large table out of memory."""

from itertools import islice

import numpy as np
import pytest

from hedgerow.selection.recipe import Recipe
from hedgerow.selection.training import train
from hedgerow.selection.work import Source
from hedgerow_services.store.records import JobLayout, JobSpec
from hedgerow_services.training import spilling
from hedgerow_services.training.tables import training_rows
from tests.support.algorithms import AlwaysSharing
from tests.support.fleet import upload
from tests.svm.reference import peak_bytes


@pytest.mark.parametrize("folds", [None, 4])
def test_the_leader_of_disjoint_bagging_never_holds_the_table_in_memory(store, monkeypatch, folds):
    monkeypatch.setattr(spilling, "_MOST_BYTES_IN_MEMORY", 0)
    X = np.random.default_rng(0).integers(9, size=(200, 20_000)).astype(float)
    columns = {"y": X[0] > 3} | {f"x{place}": column for place, column in enumerate(X)}
    narrow, wide = (upload(store, dict(islice(columns.items(), width)), group_rows=500) for width in (5, None))
    recipe = Recipe("bagging", {"disjoint": True, "n_estimators": 40, "n_jobs": 1}, folds=folds)

    def lead(dataset):
        data = training_rows(store.datasets, JobSpec(model="m", dataset=dataset, target="y"), JobLayout())[0]
        return train(recipe, data, runner=AlwaysSharing(Source(lambda: data)))

    assert lead(narrow).scores["accuracy"] == 1  # and what it compiles is not counted below
    assert peak_bytes(lambda: lead(wide)) < X.nbytes / 2
