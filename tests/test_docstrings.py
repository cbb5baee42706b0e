"""`help()` on anything public in the library lists its parameters and attributes, with an example that runs."""

import doctest
import inspect

import pytest

import hedgerow
from hedgerow.catalogue import ALGORITHMS, build
from hedgerow.docstrings import entries, sections
from hedgerow.estimator import Classifier, estimator
from hedgerow.parameters import Count

PUBLIC = {name: getattr(hedgerow, name) for name in hedgerow.__all__}
CALLED = {name: each for name, each in PUBLIC.items() if inspect.isfunction(each) or hasattr(each, "fit")}


@pytest.mark.parametrize("name", CALLED)
def test_every_parameter_is_explained_and_the_example_runs(name, tmp_path, monkeypatch, quick_auto):
    explained = entries(sections(CALLED[name].__doc__)["Parameters"])
    assert set(explained) == set(inspect.signature(CALLED[name]).parameters) and all(explained.values())
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(inspect.getdoc(CALLED[name]), {}, name, None, 0)
    assert examples.examples and not doctest.DocTestRunner().run(examples).failed


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_attributes_that_every_model_has_are_listed(algorithm):
    model = build(algorithm, "classification")
    assert {"classes_", "n_features_in_", "schema_"} <= set(entries(sections(model.__doc__)["Attributes"]))


def test_a_class_inherits_entries_and_takes_types_and_defaults_from_its_fields():
    @estimator(None)
    class Nearest(Classifier):
        """Votes among neighbours.

        Parameters
        ----------
        n_neighbours
            How many vote.
        n_jobs
            Ignored.
        """

        n_neighbours: Count | None = 3

    listed = sections(Nearest.__doc__)["Parameters"]
    assert listed.startswith("n_neighbours : int >= 1 or None, default=3\n    How many vote.\nrandom_state : ")
    assert entries(listed)["n_jobs"] == "    Ignored." and "seed" in entries(listed)["random_state"]
