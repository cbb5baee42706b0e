"""What a job on a real worker publishes."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from hedgerow import catalogue
from hedgerow.data.inputs.tables import as_table
from hedgerow.model_file import dumps, loads
from hedgerow_services.errors import ModelFileError
from hedgerow_services.probes import check_probes
from hedgerow_services.training.repetition import plan_retraining
from hedgerow_services.training.versions import import_model
from hedgerow_services.wire import SparseRows
from tests.support.fleet import blobs, started_fleet, submit, upload


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with started_fleet(tmp_path_factory.mktemp("fleet"), worker_slots=2) as fleet:
        yield fleet.staffed(1)


def model_of(fleet, version):
    return loads(fleet.store.models.content(version))


def test_a_version_records_how_it_was_made_and_how_good_it_is(fleet):
    dataset = upload(fleet.store, blobs())
    version = fleet.run(dataset=dataset, model="recorded", seed=5, parameters={"sharpness": 0.9})
    assert (version.seed, version.parameters["sharpness"], version.parameters["random_state"]) == (5, 0.9, 5)
    assert (version.fingerprint, version.rows) == (fleet.store.datasets.get(dataset).fingerprint, 200)
    assert (version.metric, version.scored_on, version.scored_rows) == ("log_loss", "5-fold cross-validation", 200)
    assert (version.classes, version.positive_class, version.threshold) == (["no", "yes"], "yes", 0.5)
    for metric in ("roc_auc", "average_precision", "accuracy"):
        assert version.scores[metric] > 0.8 > 0.6 > version.baseline[metric]
    assert version.timings["train"] > 0
    check_probes(model_of(fleet, version), json.loads(fleet.store.models.probes(version)))


@pytest.mark.parametrize(
    ("algorithm", "task", "parameters", "most_rows"),
    [
        ("forest", "classification", {}, 1000),
        ("forest", "regression", {"oob_score": True, "n_estimators": 30}, 1000),
        ("extra-trees", "regression", {"n_estimators": 9}, 1000),
        ("bagging", "classification", {"estimator": "c45", "n_estimators": 30, "max_features": 1}, 1000),
        ("bagging", "classification", {"disjoint": True, "n_estimators": 10}, 100),
    ],
)
def test_a_model_made_in_parts_by_two_processes_equals_the_librarys(fleet, algorithm, task, parameters, most_rows):
    rows, trace = blobs(1000), fleet.settings.home / "parts"
    X, y = {name: rows[name] for name in "ab"}, rows["y"].astype(object)
    y = y if task == "classification" else rows["a"] * (y == "yes") + rows["b"]
    trace.touch()
    try:
        version = fleet.run(X | {"y": y}, model=f"{algorithm}-{task}", algorithm=algorithm, parameters=parameters)
        pids, sizes = np.loadtxt(trace, int).T
    finally:
        trace.unlink()
    assert (len(set(pids)), max(sizes)) == (2, most_rows)
    by_hand = catalogue.build(algorithm, task, {"random_state": 0, **parameters}).fit(X, y)
    if task == "regression":  # a job calibrates intervals of its own
        by_hand.intervals_ = model_of(fleet, version).intervals_
    assert fleet.store.models.content(version) == dumps(by_hand)


def test_a_warning_of_the_published_fit_reaches_the_user_once(fleet):
    version = fleet.run(model="warned", parameters={"fault": "warn"})
    assert version.notes == ["fitted on 200 rows"]


def test_a_search_publishes_its_winner_and_its_leaderboard(fleet):
    version = fleet.run(model="searched", search="grid", group="g", rows=blobs() | {"g": np.arange(200) % 20})
    assert [line.parameters["sharpness"] for line in version.leaderboard] == [1.0, 0.01, 100.0]
    assert all(line.size_bytes and line.latency_us for line in version.leaderboard)
    assert (version.parameters["sharpness"], version.width) == (1.0, 2)
    assert version.scored_on == "held-out rows by group that the search never saw"


def test_a_chosen_threshold_travels_with_the_model_through_export_and_import(fleet):
    version = fleet.run(model="decided", calibrate=True, positive_class="no", min_recall=0.99)
    imported = import_model(fleet.store, "copy", fleet.store.models.content(version))
    for record in (version, imported):
        assert (record.positive_class, record.calibrated, record.algorithm) == ("no", True, "centroids")
        assert record.threshold == model_of(fleet, record).threshold_ < 0.4
    assert imported.checksum == version.checksum


def test_a_monotonic_constraint_is_recorded_and_repeated_as_it_binds_the_positive_class(fleet, monkeypatch):
    given = {"monotonic_cst": {"a": -1}}
    version = fleet.run(model="monotonic", algorithm="cart", parameters=given, positive_class="no")
    assert version.parameters["monotonic_cst"] == {"a": -1} and "the positive class, 'no'" in version.notes[0]
    assert model_of(fleet, version).estimator_.monotonic_cst == {"a": 1}
    assert plan_retraining(fleet.store, "monotonic", {}).spec.parameters == given
    reversed_ = {"monotonic_cst": {"a": 1}}
    assert plan_retraining(fleet.store, "monotonic", {"positive_class": "yes"}).spec.parameters == reversed_
    of_the_first_release = version.model_copy(update={"options": None})
    monkeypatch.setattr(fleet.store.models, "version", lambda _: of_the_first_release)
    assert plan_retraining(fleet.store, "monotonic", {}).spec.parameters == reversed_
    assert plan_retraining(fleet.store, "monotonic", {"positive_class": "yes"}).spec.parameters == given


def test_retraining_refuses_a_table_that_would_read_the_targets_minutes_as_hours(fleet):
    def races(*times):
        return {"a": np.arange(60) % 7 / 2, "y": list(times) * 30}

    options = {"model": "races", "algorithm": "cart", "task": "regression"}
    live = fleet.run(races("45:10", "1:02:03"), **options)
    assert model_of(fleet, live).predict({"a": 1})[0] < 3723
    refused = fleet.ended(submit(fleet.store, races("45:10", "50:00"), retrains=1, **options))
    assert refused.state == "failed" and "write all three parts" in refused.error
    for times in (("0:45:10", "0:50:00"), ("45:10", "1:10:00")):
        assert fleet.run(races(*times), retrains=1, **options).comparison.live_score < 1000


def test_a_damaged_file_is_not_imported(fleet):
    content = fleet.store.models.content(fleet.run(model="whole"))
    with pytest.raises(ModelFileError):
        import_model(fleet.store, "whole", content[:-1])
    assert fleet.store.models.get("whole").versions == [1]


def test_a_later_version_keeps_the_live_order_of_columns_and_classes(fleet):
    fleet.run(model="ordered")
    rows = blobs(seed=1)
    reordered = {"y": rows["y"], "b": rows["b"], "a": rows["a"]}
    assert [column.name for column in fleet.run(reordered, model="ordered", promote=True).columns] == ["a", "b"]
    reordered["y"][:20] = "ask"
    job = fleet.ended(submit(fleet.store, reordered, model="ordered", promote=True))
    assert fleet.version(job).classes == ["no", "yes", "ask"]
    assert (job.live, fleet.store.models.version("ordered").version) == (False, 2)
    assert "added 'ask'" in job.notes[-1]


def test_sparse_rows_train_with_narrower_validation_rows(fleet):
    def sparse_rows(seed, width):
        rows = blobs(seed=seed)
        matrix = sparse.csr_array(np.column_stack([rows["a"], rows["b"]]))
        return replace(SparseRows.from_scipy(matrix), width=width, columns=as_table({"y": rows["y"]}))

    validation = upload(fleet.store, sparse_rows(1, 2))
    parameters = {"n_estimators": 8, "disjoint": True}
    version = fleet.run(sparse_rows(0, 9), model="sparse", validation=validation, parameters=parameters)
    assert (version.width, version.scored_on, version.scores["accuracy"] > 0.8) == (9, "validation rows", True)


def test_what_was_skipped_is_reported_and_a_bad_cell_fails_the_job_by_name(fleet):
    rows = blobs() | {"y": np.where(np.arange(200) < 3, np.nan, np.arange(200) % 2)}
    assert "skipped 3 rows" in fleet.ended(submit(fleet.store, rows, model="gaps")).notes[0]
    failed = fleet.ended(submit(fleet.store, blobs(), model="bad", weight="a"))
    assert (failed.state, "column 'a'" in failed.error) == ("failed", True)
