"""A model's classes as a message, and back."""

from typing import Any

import numpy as np

from hedgerow.arrays import Array
from hedgerow_services.messages import LABEL_FIELDS
from hedgerow_services.store.records import Label
from hedgerow_services.v1 import prediction_pb2


def plain_labels(classes: Array) -> list[Label]:
    """The labels as Python values, all of one type. What has no type on the wire, such as a date, becomes text."""
    labels: list[Label] = classes.tolist()
    typed = np.array(labels)  # labels held as objects have a type too
    return typed.tolist() if typed.dtype.kind in "bif" else [str(label) for label in labels]


def labels_message(labels: list[Label]) -> prediction_pb2.Labels:
    fields: dict[str, Any] = {f"{LABEL_FIELDS[type(labels[0])]}s": labels}
    return prediction_pb2.Labels(**fields)


def read_labels(message: prediction_pb2.Labels) -> Array:
    [(field, values)] = message.ListFields()
    return np.array(values[:], object if field.name == "texts" else None)
