"""Any algorithm of the catalogue, with few members."""

from hedgerow.catalogue import build, estimator_class
from hedgerow.parameters import parameter_names


def small(name, task, **parameters):
    if "n_estimators" in parameter_names(estimator_class(name, task)):
        parameters["n_estimators"] = 4
    if "estimators" in parameter_names(estimator_class(name, task)):
        parameters["estimators"] = [{"algorithm": member, "n_estimators": 2} for member in ("forest", "boosting")]
    return build(name, task, parameters)
