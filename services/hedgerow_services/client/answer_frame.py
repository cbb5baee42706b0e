"""A prediction as the columns that `hedgerow predict` writes."""

from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from hedgerow.arrays import Floats
from hedgerow_services.client.prediction import Prediction


def answer_frame(answer: Prediction) -> pl.DataFrame:
    labels = [] if answer.classes is None else [str(label) for label in answer.classes.tolist()]
    outputs = list(map("_".join, combinations(labels, 2))) if answer.scores_pairwise else labels

    def by_output(name: str, values: Floats, suffixes: list[str] = outputs) -> dict[str, Any]:
        """One column for a single output, or one for each class or pair of classes."""
        values = values.reshape(len(values), -1)
        if values.shape[1] == 1 and len(labels) != 1:
            return {name: values[:, 0]}
        return {f"{name}_{suffix}": column for suffix, column in zip(suffixes, values.T, strict=True)}

    columns: dict[str, Any] = {"prediction": answer.predictions.tolist() if labels else answer.predictions}
    if answer.probabilities is not None:
        columns |= by_output("probability", answer.probabilities, labels)
    if answer.decision_function is not None:
        columns |= by_output("score", answer.decision_function)
    if answer.quantiles is not None and answer.quantile_levels:
        columns |= {f"quantile_{level}": answer.quantiles[:, at] for at, level in enumerate(answer.quantile_levels)}
    if answer.intervals is not None:
        columns |= {"lower": answer.intervals[:, 0], "upper": answer.intervals[:, 1]}
    if answer.paths is not None:
        columns["path"] = ["; ".join(path) for path in answer.paths]
    if answer.contributions is not None and answer.contribution_base is not None and answer.columns:
        columns |= by_output("base", np.tile(answer.contribution_base, (len(answer.predictions), 1)))
        for position, name in enumerate(answer.columns):
            columns |= by_output(f"contribution_{name}", answer.contributions[:, position])
        columns["explained_score"] = [answer.explained_score] * len(answer.predictions)
    if answer.positive_class is not None and ("score" in columns or "base" in columns):
        columns["positive_class"] = [answer.positive_class] * len(answer.predictions)
    return pl.DataFrame(columns)
