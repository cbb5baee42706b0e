"""The format's version, and every step from an earlier one. Nothing else knows what earlier formats looked like.

Records are upgraded as they are read, innermost first, so a step finds the values inside its record already in today's
form. A field that is added with a default needs no step, unless models that were stored without it must behave
otherwise than that default makes them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from hedgerow.errors import ModelFileError

FORMAT_VERSION = 2


class StoredRecord(NamedTuple):
    """A record as it was read. The keys of `fields` and `state` are tags."""

    tag: str
    fields: dict[str, Any]
    state: dict[str, Any] | None


def _column_by_kind(record: StoredRecord) -> StoredRecord:
    """Format 1 had one record for every kind of column, and read every timestamp in UTC."""
    old = record.fields
    tag, fields = {
        "number": ("NumberColumn", {}),
        "boolean": ("BooleanColumn", {}),
        "category": ("CategoryColumn", {"categories": old["categories"]}),
        "date": ("DateColumn", {"day_first": old["day_first"], "has_clock": old["has_clock"], "as_written": False}),
    }[old["kind"]]
    return StoredRecord(tag, {"name": old["name"], **fields}, None)


def _compressed_scores(record: StoredRecord) -> StoredRecord:
    """Format 1 had the conformity scores as a plain array."""
    return record._replace(fields=record.fields | {"surprises": _compressed_floats(record.fields["surprises"])})


def _compressed_out_of_bag(record: StoredRecord) -> StoredRecord:
    """Format 1 had the out-of-bag outputs as a plain array, under one name for classes and another for numbers."""
    state = dict(record.state or {})
    for name in state.keys() & {"oob_decision_function_", "oob_prediction_"}:
        state["oob_outputs_"] = _compressed_floats(state.pop(name))
    return record._replace(state=state)


def _compressed_floats(values: Any) -> Any:
    from hedgerow.storage.compressed_floats import CompressedFloats  # not for those who only read tables

    return CompressedFloats.of(values)


_BAGGED = [
    family + task for family in ("Bagging", "RandomForest", "ExtraTrees") for task in ("Classifier", "Regressor")
]
MIGRATIONS: dict[int, dict[str, Callable[[StoredRecord], StoredRecord]]] = {
    1: {"Column": _column_by_kind, "Intervals": _compressed_scores, **dict.fromkeys(_BAGGED, _compressed_out_of_bag)}
}
"""For each earlier format, by tag: the step that makes of its record one of the next format."""


def require_readable(version: object) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise ModelFileError(
            f"the model file has format {version}, and this release reads formats up to {FORMAT_VERSION}: "
            "upgrade Hedgerow"
        )


def upgrade(record: StoredRecord, version: int) -> StoredRecord:
    """A record of format `version` in today's format."""
    for earlier in range(version, FORMAT_VERSION):
        if step := MIGRATIONS[earlier].get(record.tag):
            record = step(record)
    return record
