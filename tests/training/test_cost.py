"""Which jobs are taken for small, and which call for help at once."""

import pytest

from hedgerow.catalogue import ALGORITHMS
from hedgerow_services.store.records import DatasetRecord, JobSpec
from hedgerow_services.training.cost import small_job_seconds, useful_helpers
from hedgerow_services.training.recipes import recipe_of


def described(rows=400, width=10, size_bytes=0, **options):
    columns = [f"x{position}" for position in range(width)]
    table = DatasetRecord(dataset="d", rows=rows, columns=columns, row_groups=1, size_bytes=size_bytes, fingerprint="")
    spec = JobSpec(model="m", dataset="d", target="x0", **{"algorithm": "forest"} | options)
    return recipe_of(spec), "classification", table


def seconds(**job):
    recipe, task, table = described(**job)
    return small_job_seconds(recipe, task, [table])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_is_small_on_a_small_table_with_its_defaults(algorithm):
    assert 0 < seconds(algorithm=algorithm) < (4 if algorithm == "auto" else 1)


def test_a_short_search_is_small_but_goes_after_a_single_fit():
    assert seconds() < seconds(grid={"max_depth": [2, 4]}) < seconds(algorithm="auto", time_budget=3)


@pytest.mark.parametrize(
    "job",
    [
        {"rows": 1_000_000, "algorithm": "cart"},
        {"size_bytes": 10**8, "algorithm": "linear-svm"},  # sparse rows, or long texts
        {"rows": 50_000, "algorithm": "svm"},
        {"rows": 20_000, "algorithm": "auto"},
        {"algorithm": "boosting", "parameters": {"n_estimators": 10**6}},
        {"algorithm": "boosting", "search": "random", "trials": 200},
        {"grid": {"n_estimators": [10, 10**5]}},
        {"rows": 20_000, "folds": 100},
        {"algorithm": "bagging", "parameters": {"n_estimators": 1000, "estimator": "boosting"}},
        {"algorithm": "voting", "parameters": {"estimators": ["cart", {"algorithm": "forest", "n_estimators": 10**6}]}},
    ],
    ids=str,
)
def test_a_job_is_not_small_if_its_table_or_its_work_is_large(job):
    assert seconds(**job) is None


@pytest.mark.parametrize(
    ("job", "n_helpers"),
    [
        ({}, 19),
        ({"algorithm": "bagging", "parameters": {"n_estimators": 5}}, 4),
        ({"rows": 400}, 0),
        ({"algorithm": "boosting"}, 0),
        ({"algorithm": "auto"}, 0),
        ({"algorithm": "bagging", "parameters": {"disjoint": True}}, 0),
    ],
    ids=str,
)
def test_only_workers_that_will_need_the_whole_table_read_it_beside_the_leader(job, n_helpers):
    assert useful_helpers(*described(**{"rows": 1_000_000} | job)) == n_helpers
