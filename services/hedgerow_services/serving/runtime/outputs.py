"""What a caller can ask of a model, and what the model gives back, on any transport."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.storage.palette import palette_of
from hedgerow_services.store.records import Label

_MOST_IN_A_PALETTE = 4096  # fewer cells than this also travel faster as they are


class RequestedOutputs(NamedTuple):
    """What a caller wants besides predictions and probabilities."""

    decision_function: bool = False
    interval: float | None = None
    paths: bool = False
    contributions: bool = False
    quantiles: bool = False

    def wanted(self) -> list[str]:
        return [name for name, value in self._asdict().items() if value is not None and value is not False]


@dataclass(slots=True)
class ExtraAnswers:
    """Each field that is set reaches every transport under its own name, if the protocol's messages have that name.

    The first dimension of each array but `contribution_base` is the row.
    """

    decision_function: Floats | None = None
    intervals: Floats | None = None
    paths: list[list[str]] | None = None
    contribution_base: Floats | None = None
    contributions: Floats | None = None
    quantiles: Floats | None = None

    # Of the whole reply
    columns: list[str] | None = None  # the order of the contributions
    explained_score: str | None = None
    contributions_sampled: bool | None = None
    quantile_levels: list[float] | None = None
    positive_class: Label | None = None  # toward which the single score of two classes points
    scores_pairwise: bool | None = None  # there is a score for each pair of classes, and not for each class

    def given(self) -> dict[str, Any]:
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) is not None}


@dataclass(slots=True)
class ModelOutputs:
    """What a model says of some rows. Both arrays are in C order, and their floats are float64."""

    predictions: Array  # positions among the classes, or a regression's values
    probabilities: Floats | None
    unseen: dict[str, Integers]
    extras: ExtraAnswers | None = None
    suspect: dict[str, str] | None = None  # the problem of each column that looks emptied or rescaled

    def palette(self) -> tuple[Floats, Array] | None:
        """The distinct probabilities and each cell's position among them, if they are few, as those of trees are."""
        cells = self.probabilities
        if cells is None or cells.size < _MOST_IN_A_PALETTE:
            return None
        return palette_of(cells, min(_MOST_IN_A_PALETTE, cells.size // 4))
