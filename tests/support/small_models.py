"""Every algorithm of the catalogue with each of its tasks, and any of them with few members."""

from hedgerow.catalogue import ALGORITHMS, build, estimator_class
from hedgerow.parameters import parameter_names

CASES = [(name, "classification") for name in ALGORITHMS]
CASES += [(name, "regression") for name, entry in ALGORITHMS.items() if entry.regressor]


def small(name, task, **parameters):
    if "n_estimators" in parameter_names(estimator_class(name, task)):
        parameters["n_estimators"] = 4
    if "estimators" in parameter_names(estimator_class(name, task)):
        parameters["estimators"] = [{"algorithm": member, "n_estimators": 2} for member in ("forest", "boosting")]
    return build(name, task, parameters)


def outputs(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)
