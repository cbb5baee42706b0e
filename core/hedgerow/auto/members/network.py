"""Small neural networks on the embedding. They follow smooth and oblique effects, which trees can only step along."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hedgerow.arrays import Array, Floats, is_finite
from hedgerow.auto.embedding import COMPRESSED, FLAG, INDICATOR, LINEAR, RAMP
from hedgerow.auto.members.base import (
    Cost,
    FoldTask,
    Learner,
    Member,
    Rows,
    Scorer,
    Views,
    column_scales,
    stored_precision,
)
from hedgerow.auto.table import FoldedTable
from hedgerow.errors import require
from hedgerow.storage.tags import stored_record
from hedgerow.threads import row_blocks

_FEWEST_BATCHES, _MOST_BATCHES = 8, 100  # in a step, which is otherwise one pass over the rows
_FEWEST_STEPS = 6
_MOMENTUM, _SQUARES_DECAY = 0.9, 0.98
_AVERAGED_SHARE = 1 / 6  # the kept weights are the mean of about this share of the latest batches'
_MASK_ROWS = 2048
_BLOCK_ROWS = 4096


@stored_record("AutoNetworks")
@dataclass(frozen=True, eq=False)
class Networks(Scorer):
    """The sum of networks of one shape, with a rectifier after each layer but the last."""

    weights: list[Floats]  # for each layer, (n_networks, n_inputs, n_outputs)
    biases: list[Floats]  # for each layer, (n_networks, 1, n_outputs)

    def scores(self, rows: Rows) -> Floats:
        values = rows.embedded
        for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = (np.maximum(values, 0.0, out=values) if layer else values) @ weights
            values += biases
        total: Floats = values.sum(axis=0)
        return total

    @property
    def cost(self) -> Cost:
        return _cost(sum(weights.size for weights in self.weights))

    @classmethod
    def summed(cls, scorers: Sequence[Self], weights: Sequence[float]) -> list[Self]:
        by_shape: dict[tuple[int, ...], list[Self]] = {}
        for each, weight in zip(scorers, weights, strict=True):
            scaled = ([*arrays[:-1], stored_precision(arrays[-1] * weight)] for arrays in (each.weights, each.biases))
            by_shape.setdefault(tuple(layer.shape[2] for layer in each.weights), []).append(cls(*scaled))
        return [
            cls(_stacked([each.weights for each in alike]), _stacked([each.biases for each in alike]))
            for alike in by_shape.values()
        ]

    def check(self, views: Views, category_counts: Array, n_scores: int) -> None:
        require(views.embedding is not None and len(self.weights) == len(self.biases) > 0, "a network's layers")
        assert views.embedding is not None
        count, widths = len(self.weights[0]), [views.embedding.width, *(each.shape[-1] for each in self.weights)]
        for weights, biases, n_in, n_out in zip(self.weights, self.biases, widths, widths[1:], strict=False):
            require(
                is_finite(weights, count, n_in, n_out) and is_finite(biases, count, 1, n_out), "a network's weights"
            )
        require(widths[-1] == n_scores, "a network's outputs")


def _cost(n_weights: int) -> Cost:
    return Cost(2 + n_weights * 2e-4, 4 * n_weights + 1500)


def _stacked(networks: list[list[Floats]]) -> list[Floats]:
    return [np.concatenate(layer) for layer in zip(*networks, strict=True)]


@stored_record("AutoNetworkMember")
@dataclass(frozen=True, kw_only=True)
class Network(Member):
    kind = "network"

    width: int = 128
    depth: int = 2
    learning_rate: float = 0.007
    weight_decay: float = 0.2
    dropout: float = 0.1
    ramps: float = 0.4  # their scale beside that of the standardised numbers
    emphasis: float = 0.25  # the power of a feature's relevance by which its columns are scaled
    max_steps: int = 100

    def learner(self, task: FoldTask) -> Learner:
        return _NetworkLearner(self, task)

    def patience(self, best_step: int) -> int:
        return 3 + best_step // 6

    def _count_weights(self, table: FoldedTable) -> int:
        return self.width * (table.embedding.width + self.width * (self.depth - 1) + table.loss.n_scores)

    def step_seconds(self, table: FoldedTable) -> float:
        batch_rows, n_batches = _batches(len(table.folds[0].fitted))
        return n_batches * (1e-4 + self._count_weights(table) * (2e-9 + batch_rows * 8e-11))

    def view_bytes(self, table: FoldedTable) -> int:
        return 4 * len(table.data) * table.embedding.width * table.n_versions

    def within(self, table: FoldedTable, seconds: float, limit: Cost) -> Self | None:
        if _cost(self._count_weights(table)).plus(Views(embedding=table.embedding).cost).share_of(limit) > 1:
            return replace(self, width=self.width // 2).within(table, seconds, limit) if self.width > 16 else None
        steps = min(self.max_steps, int(seconds / self.step_seconds(table)))
        return replace(self, max_steps=steps) if steps >= _FEWEST_STEPS and table.embedding.width else None


def _batches(n_rows: int) -> tuple[int, int]:
    """The rows in a batch, and the batches in a step."""
    batch_rows = min(n_rows, 128 if n_rows < 4000 else 256)
    return batch_rows, min(max(round(n_rows / batch_rows), _FEWEST_BATCHES), _MOST_BATCHES)


class _NetworkLearner(Learner):
    """AdamW (Loshchilov and Hutter, 2019) at a constant rate, whose iterates are averaged so that any step can be last.

    All weights and biases lie in one flat array, so that an update is a few passes over it.
    """

    def __init__(self, member: Network, task: FoldTask) -> None:
        self._member, self._task, self._rng = member, task, np.random.default_rng(task.seed)
        kinds = {COMPRESSED: 0.7, LINEAR: 0.5, RAMP: member.ramps, FLAG: 1.0, INDICATOR: 1.0}
        self._scales = column_scales(task, kinds, member.emphasis).astype(np.float32)
        self._widths = [len(self._scales), *[member.width] * member.depth, task.loss.n_scores]
        size = sum((n_in + 1) * n_out for n_in, n_out in itertools.pairwise(self._widths))
        self._flat, self._gradient, self._mean, self._squares, self._spare = np.zeros((5, size), np.float32)
        self._layers, self._layer_gradients = self._split(self._flat), self._split(self._gradient)
        for weights, _ in self._layers[:-1]:
            weights[:] = self._rng.standard_normal(weights.shape, np.float32) * math.sqrt(0.5 / len(weights))
        self._baseline = task.baseline.astype(np.float32)
        self._average, self._kept = self._flat.copy(), self._flat.copy()
        is_kept = self._rng.random((_MASK_ROWS, member.width), np.float32) >= member.dropout
        self._masks = is_kept / np.float32(1 - member.dropout)
        self._y = task.y if task.y.dtype.kind == "i" else task.y.astype(np.float32)
        self._row_weights = task.weights.astype(np.float32)
        self._waiting, self._n_updates = task.fold.fitted[:0], 0

    def _split(self, flat: Array) -> list[tuple[Array, Array]]:
        """Each layer's weights and biases, as views."""
        layers, start = [], 0
        for n_in, n_out in itertools.pairwise(self._widths):
            block = flat[start : (start := start + (n_in + 1) * n_out)].reshape(n_in + 1, n_out)
            layers.append((block[:-1], block[-1]))
        return layers

    def advance(self) -> Floats:
        fold = self._task.fold
        batch_rows, n_batches = _batches(len(fold.fitted))
        for _ in range(n_batches):
            if len(self._waiting) < batch_rows:
                self._waiting = np.append(self._waiting, self._rng.permutation(fold.fitted))
            self._find_gradient(self._waiting[:batch_rows])
            self._waiting = self._waiting[batch_rows:]
            self._update()
        layers, scores = self._split(self._average), np.empty((len(fold.held), self._widths[-1]))
        for block in row_blocks(len(scores), _BLOCK_ROWS):
            scores[block] = self._forward(layers, fold.held[block], drops=False)[-1]
        return scores

    def _forward(self, layers: list[tuple[Array, Array]], rows: Array, *, drops: bool) -> list[Array]:
        """The inputs of each layer, and last the scores."""
        values = [self._task.embedded.take(rows, axis=0)]
        values[0] *= self._scales
        for weights, biases in layers[:-1]:
            hidden = values[-1] @ weights
            hidden += biases
            np.maximum(hidden, 0, out=hidden)
            if drops and self._member.dropout:
                first = self._rng.integers(_MASK_ROWS - len(rows))
                hidden *= self._masks[first : first + len(rows)]
            values.append(hidden)
        return [*values, values[-1] @ layers[-1][0] + (layers[-1][1] + self._baseline)]

    def _find_gradient(self, rows: Array) -> None:
        *inputs, scores = self._forward(self._layers, rows, drops=True)
        slopes = self._task.loss.gradient(scores, self._y[rows]) * self._row_weights[rows, None]
        for layer in reversed(range(len(inputs))):
            np.matmul(inputs[layer].T, slopes, out=self._layer_gradients[layer][0])
            slopes.sum(axis=0, out=self._layer_gradients[layer][1])
            if layer:  # the dropout's factor is left out, since Adam ignores the scale of a gradient
                slopes = np.dot(slopes, self._layers[layer][0].T)
                slopes *= inputs[layer] > 0

    def _update(self) -> None:
        member, gradient, change = self._member, self._gradient, self._spare
        count = self._n_updates = self._n_updates + 1
        self._mean *= _MOMENTUM
        self._mean += gradient
        self._squares *= _SQUARES_DECAY
        self._squares += np.square(gradient, out=gradient)
        np.sqrt(self._squares, out=change)
        change += 1e-4
        np.divide(self._mean, change, out=change)
        # The sums lack their factors (1 - decay). Leaving the mean's early bias in gives a gentle start.
        change *= member.learning_rate * (1 - _MOMENTUM) * math.sqrt((1 - _SQUARES_DECAY**count) / (1 - _SQUARES_DECAY))
        self._flat *= 1 - member.learning_rate * member.weight_decay
        self._flat -= change
        np.subtract(self._flat, self._average, out=change)
        change *= 1 / (1 + _AVERAGED_SHARE * (count - 1))
        self._average += change

    def mark(self) -> None:
        self._kept[:] = self._average

    def scorer(self) -> Networks:
        weights, biases = map(list, zip(*self._split(self._kept), strict=True))
        weights[0], biases[-1] = weights[0] * self._scales[:, None], biases[-1] + self._baseline
        return Networks(
            [stored_precision(each)[None] for each in weights], [stored_precision(each)[None, None] for each in biases]
        )
