"""Keeping validation rows honest: no model is judged on rows whose targets it has read."""

from dataclasses import fields, replace
from typing import Any

from hedgerow.data.dataset import Dataset
from hedgerow.errors import InputError


class _WatchedRows(Dataset):
    """Rows that note whether anything has read their targets."""

    def __getattribute__(self, name: str) -> Any:
        if name == "y":
            self.derived["targets read"] = True
        return super().__getattribute__(name)


def watching_validation(data: Dataset) -> Dataset:
    """The data, of which `was_consulted` tells afterwards whether a fit read the validation targets."""
    if data.validation is None:
        return data
    values = {field.name: getattr(data.validation, field.name) for field in fields(Dataset)}
    values["derived"] = {}
    return replace(data, validation=_WatchedRows(**values))


def was_consulted(data: Dataset) -> bool:
    return data.validation is not None and "targets read" in data.validation.derived


def validation_halves(data: Dataset, seed: int) -> list[tuple[Dataset, Dataset]]:
    """For each half of the validation rows: the data with only the other half to consult, and that half."""
    assert data.validation is not None
    try:
        return [(replace(data, validation=consulted), held) for consulted, held in data.validation.folds(2, seed)]
    except InputError:
        raise InputError(
            "the validation rows are too few to be halved, so that no model is judged on rows that shaped it"
        ) from None
