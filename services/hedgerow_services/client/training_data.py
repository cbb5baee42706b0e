"""What a job uploads: the caller's rows and validation rows, without the columns that it ignores."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

from hedgerow.data.columns.spelled import holds_codes
from hedgerow.data.inputs.named_rows import match_names
from hedgerow.data.table import Text, Values
from hedgerow.data.values.cells import find_column, fold, read_number
from hedgerow.errors import InputError
from hedgerow_services.client.row_source import VALUES_TARGET, RowSource, column_list, named_columns, with_target
from hedgerow_services.files.options import ARFF_WEIGHT, Reading
from hedgerow_services.store.records import JobSpec
from hedgerow_services.wire import Rows


class TrainingData(NamedTuple):
    rows: Rows
    validation: Rows | None
    column_options: dict[str, Any]  # the job's weight, and its ignore, categorical and exact among the columns left
    notes: list[str]  # what the reader skipped or assumed


def read_training_data(
    spec: JobSpec,
    rows: Any,
    target: Any,
    validation: Any,
    reading: Reading | None,
    validation_query: str | None,
    only: Collection[str] = (),
) -> TrainingData:
    """`target` is `spec.target`, or the values themselves. Every name is checked here, before anything is sent.

    If `only` names any columns, every other is left out.
    """
    by_name = isinstance(target, str)
    if not (by_name or validation is None or (isinstance(validation, tuple) and len(validation) == 2)):
        raise InputError("with the target given as values, validation must be (rows, values)")
    as_written = columns_read_as_written(spec)
    named_target = spec.target if by_name else None
    source = RowSource(rows, reading, as_written, named_target)
    if not by_name:
        source.require_free_target_name()
    names = source.names if by_name else [*source.names, VALUES_TARGET]
    target_name = _find_target(spec.target, names, f"{source.prefix}--target: " if source.prefix else "")
    lists = {role: column_list(getattr(spec, role), names) for role in ("ignore", "categorical", "exact")}
    if target_name in lists["ignore"]:
        raise InputError(f"column {target_name!r} is the target, so it cannot also be given as ignore")
    weight = weight_column(spec, names)
    needed = {find_column(name, names) for name in (weight, spec.exposure, spec.time, spec.group) if name}
    left_out = set(lists["ignore"]) - needed
    if only := set(map(fold, only)):
        left_out |= {name for name in source.names if fold(name) not in only and name != weight}
    restores_numbers = spec.task == "classification" and target_name not in lists["categorical"]

    def table(source: RowSource, values: Any) -> Rows:
        """Of a validation table, only what matches a column of the training rows is of use."""
        spellings = dict(zip(names, match_names(names, source.names), strict=True))
        taken = source.take([own for name, own in spellings.items() if own is not None and name not in left_out])
        if not by_name:
            return with_target(taken, VALUES_TARGET, values)
        own_target = _find_target(target_name, named_columns(taken).columns, f"validation rows: {source.prefix}")
        if not (source.prefix and restores_numbers):
            return taken
        return with_target(taken, own_target, _whole_numbers_or_text(named_columns(taken).columns[own_target]))

    held, notes = None, source.notes
    if validation_query and validation is None:
        if not (by_name and source.prefix):
            raise InputError("a validation query needs a database, and the target by its name")
        validation = rows
    if validation is not None:
        held_rows, held_values = (validation, None) if by_name else validation
        held_source = RowSource(
            held_rows, replace(reading or Reading(), query=validation_query), as_written, named_target
        )
        held = table(held_source, held_values)
        notes = notes + [held_source.prefix + note for note in held_source.notes]
    options = {role: [name for name in listed if name not in left_out] for role, listed in lists.items()}
    return TrainingData(table(source, target), held, options | {"weight": weight}, notes)


def columns_read_as_written(spec: JobSpec) -> list[str]:
    """Groups, categories and classes are names, so 1.1 is not 1.10. An ignored column is not read at all."""
    measured = {fold(name) for name in (spec.weight, spec.exposure, spec.time) if name}
    ignored = [part for text in spec.ignore for part in (text, *text.split(",")) if fold(part) not in measured]
    roles = [spec.group, spec.target if spec.task == "classification" else None]
    return [*spec.categorical, *ignored, *filter(None, roles)]


def weight_column(spec: JobSpec, names: Collection[str]) -> str | None:
    """The one that the job names, or else the weights that an ARFF file brings, unless they are ignored."""
    brings_weights = ARFF_WEIGHT in names and ARFF_WEIGHT not in column_list(spec.ignore, names)
    return spec.weight or (ARFF_WEIGHT if brings_weights else None)


def _find_target(name: str, names: Collection[str], prefix: str) -> str:
    try:
        return find_column(name, names)
    except InputError as error:
        raise InputError(f"{prefix}{error}") from None


def _whole_numbers_or_text(labels: Values) -> Values:
    """Classes that were read as written, as numbers if all are whole and no two spellings would be confused."""
    if not isinstance(labels, Text) or labels.declared:
        return labels
    try:
        numbers = labels.to_numbers("", read_number)
    except InputError:
        return labels
    are_whole = not (numbers % 1 > 0).any()
    return numbers if are_whole and not holds_codes(labels) else labels
