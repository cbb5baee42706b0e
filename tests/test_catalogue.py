"""What holds for every algorithm in the catalogue."""

import itertools

import numpy as np
import pytest

import hedgerow as h
from hedgerow.catalogue import ALGORITHMS, build, estimator_class
from hedgerow.estimator import Estimator
from hedgerow.parameters import parameter_names
from tests.support.small_models import CASES, small
from tests.trees import naive

pytestmark = pytest.mark.usefixtures("quick_auto")

every_algorithm = pytest.mark.parametrize(("name", "task"), CASES)


@every_algorithm
def test_a_seed_gives_the_same_model_on_one_thread_or_two(name, task):
    n_rows = {"svm": 1200, "klda": 1200, "auto": 300}.get(name, 12_000)
    X, y = naive.mixed_table(0, n_rows, 2 * (task == "classification"))
    one, two = (small(name, task, random_state=1, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert np.array_equal(one.predict_encoded(one.encode(X)), two.predict_encoded(two.encode(X)))


@every_algorithm
def test_a_hook_sees_progress_and_can_stop_the_fit_without_harm(name, task):
    X, y = naive.mixed_table(0, 200, 3 * (task == "classification"))
    fractions = []
    model = small(name, task, random_state=0).fit(X, y, progress=lambda fraction, _: fractions.append(fraction))
    assert fractions and min(fractions) >= 0.0 and max(fractions) <= 1.0
    before = model.predict(X)

    def stop(fraction, note):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:100], y[:100], progress=stop)
    assert np.array_equal(model.predict(X), before)


@pytest.mark.parametrize("name", [name for name, entry in ALGORITHMS.items() if entry.search_space])
def test_every_value_of_the_search_space_is_accepted(name):
    tasks = [task for algorithm, task in CASES if algorithm == name]
    for parameter, values in ALGORITHMS[name].search_space.items():
        accepting = [task for task in tasks if parameter in parameter_names(estimator_class(name, task))]
        assert accepting, parameter
        for task, value in itertools.product(accepting, values):
            taken = getattr(build(name, task, {parameter: value}), parameter)
            assert taken == value or isinstance(taken, Estimator)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("forrest", "regression"), "did you mean 'forest'"),
        (("forest", "regression", {"n_trees": 3}), "unknown parameter 'n_trees'"),
        (("c45", "regression"), "classification only"),
        (("bagging", "regression", {"estimator": {"algorithm": "svm", "C": -1}}), "'C' cannot be -1"),
    ],
)
def test_a_wrong_name_or_value_is_explained(arguments, message):
    with pytest.raises(h.InputError, match=message):
        build(*arguments)
