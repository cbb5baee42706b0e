"""A fitted model as a version to store."""

import json
from typing import Any

import numpy as np

from hedgerow.catalogue import ALGORITHMS
from hedgerow.estimator import Classifier, Estimator
from hedgerow.model_file import dumps_through_disk, loads
from hedgerow.selection.decision import DEFAULT_THRESHOLD, DecisionClassifier, inner_model, set_positive_position
from hedgerow.selection.objective import quantile_levels
from hedgerow.selection.positive_class import default_position, facing_class, find_label
from hedgerow_services.probes import make_probes
from hedgerow_services.store.models import NewVersion
from hedgerow_services.store.names import check_name
from hedgerow_services.store.records import ColumnRecord, VersionRecord
from hedgerow_services.store.store import Store

_MOST_CATEGORIES_LISTED = 100


def new_version(
    model: Estimator, report: bytes = b"null", reference: bytes = b"", row_digest: bytes = b"", **facts: Any
) -> NewVersion:
    """`facts` are the fields of the record that the model itself cannot tell."""
    inner = inner_model(model)
    columns = [
        ColumnRecord(
            name=column.name,
            kind=column.kind,
            categories=list(column.categories[:_MOST_CATEGORIES_LISTED]),
            category_count=len(column.categories),
        )
        for column in model.schema_.described
    ]
    told = {
        "algorithm": _algorithm_of(inner),
        "task": "classification" if isinstance(model, Classifier) else "regression",
        "parameters": facing_class(_plain(inner.get_params(deep=False)), getattr(model, "positive_position_", 1)),
        "columns": columns,
        "width": model.schema_.width,
        "threshold_rule": {},
        "has_reference": bool(reference),
        "quantiles": quantile_levels(model),
        **(_class_facts(model) if isinstance(model, Classifier) else {}),
    }
    content, probes = dumps_through_disk(model), json.dumps(make_probes(model)).encode()
    record = VersionRecord(**told | facts)
    if warning := record.baseline_warning:
        record = record.model_copy(update={"notes": [*record.notes, warning]})
    return NewVersion(record, content, probes, report, reference, row_digest)


def import_model(store: Store, name: str, content: bytes, *, live_if_first: bool = True) -> VersionRecord:
    """Publish the library's model file as the next version of a name."""
    model = loads(content)
    assumed = False
    if isinstance(model, Classifier) and len(model.classes_) == 2 and not _states_positive_class(model):
        position, assumed = _imported_positive(model.classes_.tolist(), store.models.find(name))
        set_positive_position(model, position)
    new = new_version(model, positive_class_assumed=assumed)
    return store.models.publish(check_name(name), new, live_if_first=live_if_first)


def _states_positive_class(model: Classifier) -> bool:
    return isinstance(model, DecisionClassifier) or "positive_position_" in model.get_state()


def _imported_positive(labels: list[Any], live: VersionRecord | None) -> tuple[int, bool]:
    """The positive class for a model without one, and whether it is merely assumed.

    A model that answers its likeliest class takes the positive class of a live version that does the same.
    """
    is_alike = live and live.positive_class is not None and live.threshold in (None, DEFAULT_THRESHOLD)
    if live and is_alike and (position := find_label(live.positive_class, labels)) is not None:
        return position, live.positive_class_assumed or live.threshold_rule is None
    return default_position(labels, np.empty(0, np.intp)), True


def _class_facts(model: Classifier) -> dict[str, Any]:
    classes = model.classes_.tolist()
    facts: dict[str, Any] = {"classes": classes, "positive_class": model.positive_class_}
    if isinstance(model, DecisionClassifier):
        calibrated = model.rule_.calibration is not None
        facts |= {"calibrated": calibrated, "threshold": model.threshold_, "threshold_rule": model.threshold_rule}
    elif len(classes) == 2 and model.has_probabilities:
        facts["threshold"] = getattr(model, "threshold_", DEFAULT_THRESHOLD)
    return facts


def _algorithm_of(model: Estimator) -> str:
    """The catalogue's name for a model. Of entries that share its class, the one whose defaults fit it best."""
    parameters, kind = model.get_params(deep=False), type(model).__name__

    def agreement(name: str) -> int:
        defaults = ALGORITHMS[name].defaults
        return sum(1 if parameters[key] == defaults[key] else -1 for key in defaults.keys() & parameters.keys())

    names = [name for name, entry in ALGORITHMS.items() if kind in (entry.classifier, entry.regressor)]
    return max(names, key=agreement, default=kind)


def _plain(value: Any) -> Any:
    """A parameter as JSON values, with the members of an ensemble written as a job would name them."""
    if isinstance(value, Estimator):
        return _plain(value.get_params(deep=False)) | {"algorithm": _algorithm_of(value)}
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        is_named_member = len(value) == 2 and isinstance(value[0], str) and isinstance(value[1], Estimator)
        return _plain(value[1]) if is_named_member else [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return value if value is None or isinstance(value, bool | int | float | str) else str(value)
