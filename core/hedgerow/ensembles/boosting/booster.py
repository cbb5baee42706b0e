"""One fit of gradient boosting, which can be continued: it owns the memory of the compiled `rounds`, and calls them."""

import math
from dataclasses import dataclass

import numpy as np

from hedgerow.allocation import aligned_zeros
from hedgerow.arrays import Array, Floats
from hedgerow.compiled import spin_pool
from hedgerow.compiled.calls import address_of
from hedgerow.compiled.pinned import Pinned
from hedgerow.data.dataset import Dataset
from hedgerow.ensembles.boosting.losses import Loss
from hedgerow.ensembles.boosting.rounds import loop, state
from hedgerow.ensembles.boosting.rounds.store import Collected, collect, new_store
from hedgerow.ensembles.sampling import member_seeds
from hedgerow.links import EXP
from hedgerow.memory import return_freed_memory
from hedgerow.progress import Progress
from hedgerow.threads import in_background, thread_count
from hedgerow.trees.growth.binning.table import MAX_BINS, RankedTable
from hedgerow.trees.growth.boosting.layout import LayoutKey, lay_out_features, typical_summed_size
from hedgerow.trees.growth.boosting.memory import allocate_histograms
from hedgerow.trees.growth.boosting.parallel import help_grow
from hedgerow.trees.growth.grower import Grower
from hedgerow.trees.growth.loop import grow
from hedgerow.trees.growth.settings import RANDOM, GrowthSettings
from hedgerow.trees.model.tree import Tree
from hedgerow.trees.monotonic import SCRATCH_PER_NODE
from hedgerow.trees.trainer import ranked_table
from hedgerow.weighted import in_row_units

_LEAST_ROUND_VALUES = 20_000  # of the table, for each further thread that takes whole trees of a round
_LEAST_SPLIT_VALUES = 16_000  # that a split sums, for each further thread that shares it: several microseconds' work
_BIN_VALUES = 8  # that could be summed while one bin is cleared, subtracted and scanned
_LEAST_SHARED_SCORES = 4096  # a pass over fewer is done before a second thread has fetched them
_CALL_VALUES = 1 << 27  # of the table and of histograms, that the trees of one call read: about a tenth of a second
_CALL_LEAVES = 1 << 14  # in the trees of one call
_LEAST_REPORTS = 10
_MANY_ROWS = 1 << 18  # whose encoding and ranking free tens of megabytes


@dataclass(frozen=True)
class BoostingPlan:
    """All that decides what a round does, worked out from the estimator's parameters."""

    loss: Loss
    settings: GrowthSettings
    monotonic: Array  # (n_features,) int8
    interactions: Array  # (n_features, n_groups) flags; no groups if all features may interact
    learning_rate: float
    subsample: float
    max_bins: int
    max_rounds: int
    patience: int  # the rounds without improvement after which to stop, or 0
    tolerance: float
    seed: int
    n_jobs: int | None


class Booster:
    """The trees so far, and the raw scores that they give the training and validation rows.

    Rows of no weight cost little, so folds can share one table, which is ranked once. Any one thread at a time may
    call it, and it holds the GIL only between batches of trees.
    """

    def __init__(self, plan: BoostingPlan, training: Dataset, validation: Dataset | None, progress: Progress) -> None:
        _shrink_process(training)
        self._plan, self._table = plan, _binned_table(plan, training, progress)
        _shrink_process(training)
        weights = _weights_of(training)
        self._scale = plan.loss.scale(training.y, weights)
        self._baseline = plan.loss.baseline(self._scaled(training.y), weights)
        n_scores, n_features = len(self._baseline), len(self._table.features)
        n_threads = min(thread_count(plan.n_jobs), _useful_threads(plan, self._table, n_scores))
        has_unit_weights = plan.loss.has_unit_curvature and bool(((weights == 0) | (weights == 1)).all())
        self._growers = self._new_growers(training, n_threads, has_unit_weights)
        reference, max_leaves = self._growers[0].reference, plan.settings.max_leaves
        tree_values = (len(training) + max_leaves * MAX_BINS) * min(plan.settings.max_tree_features, n_features)
        n_trees = min(_CALL_VALUES // tree_values, _CALL_LEAVES // max_leaves, plan.max_rounds * n_scores)
        self._trees_per_call = n_threads * max(n_trees // n_threads, 1)  # so that no thread is left without one
        n_leaves, n_categories = self._trees_per_call * max_leaves, int(self._table.features["n_categories"].max())
        scored = (
            self._scored_rows(training, weights, self._table, plan.subsample < 1),
            self._validation_rows(validation),
        )
        n_expanded = max(rows.n_rows * rows.table.is_compressed for rows in scored)
        self._collected: list[tuple[Collected, Array]] = []  # each with the places of its trees
        self._rounds = Pinned(
            state.Rounds(
                formula=plan.loss.formula,
                n_scores=n_scores,
                learning_rate=float(plan.learning_rate),
                subsample=float(plan.subsample),
                patience=int(plan.patience) if validation is not None else 0,
                tolerance=float(plan.tolerance),
                n_threads=n_threads,
                shares_steps=n_threads > 1 and len(training) * n_scores >= _LEAST_SHARED_SCORES,
                grow_address=address_of(grow, reference),
                help_address=address_of(help_grow, reference) if n_threads > n_scores else 0,
                seeds=member_seeds(plan.seed, plan.max_rounds)[:, 0].copy(),
                random_state=np.zeros(1, np.uint64),
                training=scored[0],
                validation=scored[1],
                store=new_store(self._trees_per_call, n_leaves, n_leaves * min(n_categories, 16)),
                scratch=_new_scratch(n_threads, max_leaves, n_features, n_expanded),
                status=aligned_zeros(1, state.STATUS),
                counters=aligned_zeros(state.N_COUNTERS, np.int64),
                is_grown=np.zeros(n_scores, np.bool_),
                outcomes=np.zeros(n_threads, np.int64),
                step_pool=spin_pool.new_pool(n_threads),
                tree_pool=spin_pool.new_pool(n_threads),
            )
        )
        _shrink_process(training)

    @property
    def n_rounds(self) -> int:
        """That are complete."""
        return int(self._rounds.contents.status["n_rounds"][0])

    @property
    def best_round(self) -> int:
        """The number of rounds after which the validation loss was least, or all of them without validation rows."""
        return int(self._rounds.contents.status["best_round"][0])

    @property
    def baseline(self) -> Floats:
        """(n_scores,) the raw scores before the first round."""
        return self._unscaled(self._baseline)

    @property
    def training_losses(self) -> Floats:
        """The mean loss after each round."""
        return self._plan.loss.reported(self._rounds.contents.training.losses[: self.n_rounds].copy(), self._scale)

    @property
    def validation_losses(self) -> Floats:
        """The same, or nothing without validation rows."""
        return self._plan.loss.reported(self._rounds.contents.validation.losses[: self.n_rounds].copy(), self._scale)

    @property
    def validation_scores(self) -> Floats:
        """(n_scores, n_rows) raw scores after the last round. Rows of no weight stay at the baseline."""
        scores = self._rounds.contents.validation.scores
        return self._unscaled(np.log(scores) if self._plan.loss.formula.keeps_odds else scores)

    def add_rounds(self, count: int, progress: Progress | None = None) -> None:
        """Run so many more rounds, or fewer if the plan's most are reached or its patience runs out."""
        first, plan = self.n_rounds, self._plan
        end, n_trees = min(first + count, plan.max_rounds), self._trees_per_call
        if progress and progress.hook:
            n_trees = min(n_trees, max(count * len(self._baseline) // _LEAST_REPORTS, len(self._growers)))
        patience = self._rounds.contents.patience or plan.max_rounds
        while self.n_rounds < end and self.n_rounds - self.best_round < patience:
            if progress:
                progress.report((self.n_rounds - first) / (end - first), "boosting")
            self._run(end, n_trees)

    def trees(self, n_rounds: int) -> list[Tree]:
        """Those of the first rounds: round by round, and within a round score by score."""
        return [collected.tree(*place) for collected, place in self._places(n_rounds)]

    def gains(self, n_rounds: int) -> Floats:
        """(n_features,) the gains of the splits of the first rounds."""
        by_tree = [collected.test_gains(*place[:2]) for collected, place in self._places(n_rounds)]
        features, gains = map(np.concatenate, zip((np.zeros(0, np.int32), np.zeros(0)), *by_tree, strict=True))
        return np.bincount(features, np.maximum(gains, 0.0), len(self._table.features)).astype(np.float64)

    def _run(self, end_round: int, n_trees: int) -> None:
        """One call of the compiled rounds. Afterwards, collect its trees and make any room that it has asked for."""
        rounds, reference, growers = self._rounds.contents, self._rounds.reference, self._growers
        counters, helpers = rounds.counters, range(1, rounds.n_threads)
        counters[:], counters[state.TREES_LEFT], counters[state.IS_RUNNING] = 0, n_trees, True
        with in_background(lambda thread: loop.run(reference, growers[thread].reference, thread, 0), helpers):
            try:
                loop.run(reference, growers[0].reference, 0, end_round)
            finally:
                counters[state.IS_RUNNING] = False
        store = rounds.store
        collected = collect(
            store, int(counters[state.N_LEAVES]), min(counters[state.N_TERMS], len(store.trees.term_index))
        )
        if self._plan.loss.link != EXP:
            collected.trees.output[:] /= self._scale
        self._collected.append((collected, store.places[: counters[state.N_STORED]].copy()))
        for grower, outcome in zip(growers, rounds.outcomes.tolist(), strict=True):
            if outcome == state.STORE_IS_FULL:
                larger = new_store(len(store.places), len(store.trees.output), 2 * int(counters[state.N_TERMS]))
                self._rounds = Pinned(rounds._replace(store=larger))
            elif outcome:
                grower.enlarge(outcome)
        rounds.outcomes[:] = 0

    def _places(self, n_rounds: int) -> list[tuple[Collected, tuple[int, ...]]]:
        """Where the trees of the first rounds are, in order."""
        found = {place[0]: (trees, place[1:]) for trees, places in self._collected for place in places.tolist()}
        return [found[number] for number in range(n_rounds * len(self._baseline))]

    def _scaled(self, y: Array) -> Array:
        return y if self._scale == 1.0 else y * self._scale

    def _unscaled(self, scores: Floats) -> Floats:
        return scores - math.log(self._scale) if self._plan.loss.link == EXP else scores / self._scale

    def _new_growers(self, training: Dataset, n_threads: int, has_unit_weights: bool) -> list[Grower]:
        """One for each thread. With a single score they are all the same, and share each tree."""
        plan, table, n_parts = self._plan, self._table, n_threads if len(self._baseline) == 1 else 1
        key = LayoutKey.of(plan.settings, table, n_parts)
        layout = training.cached(f"layout-{plan.max_bins}-{key}", lambda: lay_out_features(table, key))
        growers = [
            Grower(
                table,
                plan.settings,
                plan.monotonic,
                allocate_histograms(table, plan.settings, layout, plan.interactions),
            )
            for _ in range(n_threads // n_parts)
        ]
        for grower in growers if has_unit_weights else ():
            grower.assume_unit_weights()
        return growers * n_parts

    def _validation_rows(self, validation: Dataset | None) -> state.ScoredRows:
        if validation is None:
            none, no_rows, scores = np.empty(0), np.empty(0, np.int32), np.empty((len(self._baseline), 0))
            return state.ScoredRows(self._table, 0, none, no_rows, none, 0, 0.0, 0.0, 0, no_rows, scores, *[none] * 3)
        table = ranked_table(validation, self._plan.n_jobs, Progress(), form="compressed")
        return self._scored_rows(validation, _weights_of(validation), table, is_sampled=False)

    def _scored_rows(self, data: Dataset, weights: Floats, table: RankedTable, is_sampled: bool) -> state.ScoredRows:
        y, is_weighted = self._scaled(data.y), data.weights is not None
        start = np.exp(self._baseline) if self._plan.loss.formula.keeps_odds else self._baseline
        counted = np.arange(len(data), dtype=np.int32)[weights > 0]
        return state.ScoredRows(
            table=table,
            n_rows=len(data),
            targets=np.require(y[:0] if data.n_classes else y, np.float64, ["C", "A"]),
            labels=np.require(y if data.n_classes else y[:0], np.int32, ["C", "A"]),
            weights=np.ascontiguousarray(weights, np.float64) if is_weighted else np.ones(state.CHUNK),
            weight_mask=-int(is_weighted),
            total_weight=float(weights.sum()),
            loss_offset=self._plan.loss.offset(y, weights),
            n_counted=len(counted),
            counted=np.tile(counted, 1 + is_sampled),
            scores=np.repeat(start[:, None], len(data), axis=1),
            normalisers=np.empty(len(data) if self._plan.loss.formula.kind == state.SOFTMAX else 0),
            chunk_losses=np.zeros(-(-len(data) // state.CHUNK)),
            losses=np.zeros(self._plan.max_rounds),
        )


def _useful_threads(plan: BoostingPlan, table: RankedTable, n_scores: int) -> int:
    """Threads that share a tree exchange their results at every split, which is slow between distant cores."""
    n_features = len(table.features)
    if n_scores > 1:
        return min(1 + table.n_rows * n_features * n_scores // _LEAST_ROUND_VALUES, n_scores)
    per_feature = typical_summed_size(plan.settings, plan.subsample * table.n_rows)
    per_feature += _BIN_VALUES * float(table.features["n_bins"].mean())
    n_in_tree = min(plan.settings.max_tree_features, n_features)
    return min(1 + int(per_feature * n_in_tree / _LEAST_SPLIT_VALUES), max(n_features // 2, 1))


def _shrink_process(training: Dataset) -> None:
    """The next step leaves much of its room untouched, which saves nothing if freed but resident memory is reused."""
    if len(training) >= _MANY_ROWS:
        return_freed_memory()


def _weights_of(data: Dataset) -> Floats:
    """In units of rows. Weights of one take no memory."""
    return np.broadcast_to(1.0, len(data)) if data.weights is None else in_row_units(data.weights)


def _binned_table(plan: BoostingPlan, training: Dataset, progress: Progress) -> RankedTable:
    """Random thresholds are tried without histograms, and so need the bins of every row."""
    table = ranked_table(training, plan.n_jobs, progress, plan.max_bins, "compressed")
    if table.is_compressed and plan.settings.search == RANDOM:
        return ranked_table(training, plan.n_jobs, progress, plan.max_bins, "unranked")
    return table


def _new_scratch(n_threads: int, max_leaves: int, n_features: int, n_rows: int) -> state.Scratch:
    """The system provides only the pages that are touched. Each row is padded, so that threads share no cache line."""
    n_nodes, padding = 2 * max_leaves, 64
    return state.Scratch(
        chunks=aligned_zeros((n_threads, 2 * state.CHUNK)),
        rows=np.empty((n_threads, 2 * state.SCORE_BLOCK + padding), np.int32),
        ranges=np.empty((n_threads, 2 * n_nodes + padding), np.int64),
        by_node=np.empty((n_threads, (1 + SCRATCH_PER_NODE) * n_nodes + padding)),
        sides=aligned_zeros((n_threads, MAX_BINS + padding), np.uint16),
        values=np.zeros((n_threads, n_features + padding)),
        column=np.empty((n_threads, n_rows + padding), np.uint8),
    )
