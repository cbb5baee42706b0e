"""The blends that `AutoClassifier` and `AutoRegressor` fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hedgerow.auto import contrasts, embedding, target_means
from hedgerow.auto.estimators import Auto, AutoClassifier
from hedgerow.auto.members.base import Scorer, Views
from hedgerow.auto.members.kernel import SOFTENING, KernelParts
from hedgerow.auto.members.linear import LinearScorer
from hedgerow.auto.members.network import Networks
from hedgerow.auto.members.trees import Trees
from hedgerow.auto.scores import Term
from hedgerow.interop.onnx.families import chosen, linked, outputs
from hedgerow.interop.onnx.graph import Tensor, cannot_export, side_by_side, total
from hedgerow.interop.onnx.trees import tree_sums
from hedgerow.links import EXP, log_odds_link

_LEAST_EXPONENT, _GREATEST_EXPONENT, _FRACTION_BITS = -1022, 1023, 52  # of a float64


@outputs.register
def _auto(model: Auto, features: Tensor) -> Tensor:
    blend, link = model.blend_, model.outputs_
    rows = _GraphViews(features, blend.views)
    scores = total([features.repeated_row(blend.biases), *(_term(term, rows) for term in blend.terms)])
    if link.n_classes:
        return linked(log_odds_link(link.n_classes), scores)
    return (linked(EXP, scores) if link.is_logarithmic else scores) * float(link.unit) + float(link.centre)


@chosen.register
def _label(model: AutoClassifier, found: Tensor) -> Tensor:
    return (found if model.label_factors_ is None else found * model.label_factors_).argmax()


@dataclass
class _GraphViews:
    """Each view is in the graph once, however many scorers read it."""

    encoded: Tensor
    views: Views

    @cached_property
    def dense(self) -> Tensor:
        return self.encoded if self.views.dense_features is None else self.encoded.columns(self.views.dense_features)

    @cached_property
    def embedded(self) -> Tensor:
        assert self.views.embedding is not None
        return _embedded(self.views.embedding, self.dense)

    @cached_property
    def with_contrasts(self) -> Tensor:
        view = self.views.contrasts
        return self.dense if view is None else side_by_side([self.dense, *_contrasts(view, self.dense)])

    @cached_property
    def with_means(self) -> Tensor:
        assert self.views.means is not None
        return side_by_side([self.with_contrasts, _target_means(self.views.means, self.dense)])


def _term(term: Term, rows: _GraphViews) -> Tensor:
    scores = total([_scores(scorer, rows) for scorer in term.scorers])
    if (logarithm := term.logarithm) is None:
        return scores
    logs = scores.then("Min", logarithm.ceiling) * float(logarithm.unit) + float(logarithm.centre)
    return (logs.then("Exp") + float(logarithm.origin)) * float(term.weight)


def _scores(scorer: Scorer, rows: _GraphViews) -> Tensor:
    match scorer:
        case Trees():
            inputs = (
                rows.with_means if scorer.reads_means else rows.with_contrasts if scorer.reads_contrasts else rows.dense
            )
            return tree_sums(scorer.ensemble, inputs) + scorer.biases
        case LinearScorer():
            return (
                rows.embedded if scorer.reads_embedding else rows.encoded.filled(0.0)
            ) @ scorer.weights + scorer.biases
        case Networks():
            values = rows.embedded  # and after the first layer, (n_networks, n_rows, width)
            for layer, (weights, biases) in enumerate(zip(scorer.weights, scorer.biases, strict=True)):
                values = (values.then("Max", 0.0) if layer else values) @ weights + biases
            return values.reduced("Sum", 0, keepdims=False)
        case KernelParts():
            return _kernel_parts(scorer, rows.embedded @ scorer.projection)
    raise cannot_export(f"a blend with a member of the kind {type(scorer).__name__}", "fit a model of one algorithm")


def _kernel_parts(parts: KernelParts, points: Tensor) -> Tensor:
    """Every part is computed for every row, and only the row's own counts."""
    reaches = [points.repeated_row([1.0])]  # for each node in breadth-first order, 1 for the rows that reach it
    for node, cut in enumerate(parts.cuts):
        is_above = (points @ cut[:-1, None] > cut[-1]).numbers()
        reaches += [reaches[node] * (1.0 - is_above), reaches[node] * is_above]
    norms, scores = (points * points).reduced("Sum") + SOFTENING, []
    for part, vectors in enumerate(parts.vectors):
        distances = (points @ (-2.0 * vectors.T) + np.square(vectors).sum(axis=1) + norms).then("Abs").then("Sqrt")
        values = distances.then("Neg").then("Exp") @ parts.coefficients[part] + parts.biases[part]
        scores.append(values * reaches[len(parts.cuts) + part])
    return total(scores)


def _embedded(view: embedding.Embedding, dense: Tensor) -> Tensor:
    offset, scale, low, high, factor, shift, fill = view.settings
    values, where = dense.columns(view.features), dense.graph.apply
    scaled = (values.clipped(-embedding.LARGEST, embedding.LARGEST) - offset) * scale
    formed = where("Where", view.kinds >= embedding.INDICATOR, scaled.then("Abs"), scaled)
    formed = where("Where", view.kinds == embedding.COMPRESSED, scaled.arcsinh(), formed)
    return values.is_missing().choose(fill, formed.clipped(low, high) * factor + shift)


def _contrasts(view: contrasts.Contrasts, dense: Tensor) -> list[Tensor]:
    values = dense.is_missing().choose(np.nan, dense.clipped(-contrasts.LARGEST, contrasts.LARGEST))
    first, second = values.columns(view.pairs[0]), values.columns(view.pairs[1]) * view.slopes
    sizes = second.then("Abs")
    return [first - second, (first - sizes) / (first.then("Abs") + sizes + contrasts.TINY)]


def _target_means(view: target_means.TargetMeans, dense: Tensor) -> Tensor:
    """The keys are hashes of the values' bits. Products and sums of int64 wrap around as those of uint64 do."""
    bits = _float_bits(dense.columns(view.pairs)).astype(np.uint64)  # (n_rows, n_pairs, 2)
    mixed = bits.then("BitwiseXor", bits.then("BitShift", np.uint64(32), direction="RIGHT")).astype(np.int64)
    first, second = (
        mixed.then("Gather", side, axis=2) * target_means.VALUE_MULTIPLIERS.view(np.int64)[side] for side in range(2)
    )
    positions = np.arange(len(view.pairs), dtype=np.uint64) * target_means.POSITION_MULTIPLIER
    hashes = (first + second + positions.view(np.int64)).astype(np.uint64)
    keys: Tensor = hashes.then("BitShift", np.uint64(12), direction="RIGHT").astype(np.int64)
    distinct, places = np.unique(view.keys.astype(np.int64), return_index=True)
    means = np.pad(view.means[places], ((0, 1), (0, 0)))  # the last line is for values that training never saw
    return keys.positions_in(distinct, -1).items_of(means).reshaped(view.width)


def _float_bits(values: Tensor) -> Tensor:
    """The bits of each float64 as an int64, by arithmetic. Both zeros count as 0.0, and NaN as infinity."""
    size = values.filled(0.0).then("Abs")
    exponents = np.arange(_LEAST_EXPONENT, _GREATEST_EXPONENT + 1)
    powers, last = np.ldexp(1.0, exponents), float(len(exponents) - 1)
    # The logarithm is rounded, so the nearest whole exponent is the right one or the next.
    place = ((size.then("Log") / np.log(2.0)).then("Round") - float(_LEAST_EXPONENT)).clipped(0.0, last)
    place = (place - (size < place.items_of(powers)).numbers()).then("Max", 0.0)
    significand = (size / place.items_of(powers) * 2.0**_FRACTION_BITS).astype(np.int64)  # with its leading bit
    bits = place.astype(np.int64) * 2**_FRACTION_BITS + significand + (values < 0.0).astype(np.int64) * -(2**63)
    return values.is_missing().choose(np.float64(np.inf).view(np.int64), bits)
