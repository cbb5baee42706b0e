"""What every kind of member has: settings, a learner that moves in steps, and a scorer of plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hedgerow.arrays import Array, Floats, Integers, Matrix, dense_rows
from hedgerow.auto.contrasts import Contrasts
from hedgerow.auto.embedding import Embedding
from hedgerow.auto.losses import MemberLoss
from hedgerow.auto.table import Fold, FoldedTable
from hedgerow.auto.target_means import TargetMeans
from hedgerow.data.dataset import Dataset
from hedgerow.errors import require
from hedgerow.progress import Progress
from hedgerow.storage.tags import stored_record


class Cost(NamedTuple):
    """Of serving something. These are estimates from its shape, so that what is kept never depends on a clock."""

    latency_us: float = 0.0
    size_bytes: float = 0.0

    def plus(self, other: "Cost") -> "Cost":
        return Cost(self.latency_us + other.latency_us, self.size_bytes + other.size_bytes)

    def share_of(self, limit: "Cost") -> float:
        return max(self.latency_us / limit.latency_us, self.size_bytes / limit.size_bytes)


@stored_record("AutoViews")
@dataclass(frozen=True, eq=False)
class Views:
    """The stored ways from encoded rows to what the scorers read."""

    dense_features: Integers | None = None  # of wide sparse rows, those that the other views are made from
    embedding: Embedding | None = None
    means: TargetMeans | None = None
    contrasts: Contrasts | None = None

    @property
    def derived(self) -> list[Contrasts | TargetMeans]:
        """What trees may read after the dense features, in order."""
        return [each for each in (self.contrasts, self.means) if each is not None]

    def read_by(self, scorers: "Sequence[Scorer]") -> "Views":
        """Without the views that none of these scorers reads."""
        embedding = self.embedding if any(scorer.reads_embedding for scorer in scorers) else None
        means = self.means if any(scorer.reads_means for scorer in scorers) else None
        contrasts = self.contrasts if means or any(scorer.reads_contrasts for scorer in scorers) else None
        return Views(self.dense_features, embedding, means, contrasts)

    @property
    def cost(self) -> Cost:
        cost = Cost() if self.dense_features is None else Cost(120, 4 * len(self.dense_features))
        if self.embedding is not None:
            cost = cost.plus(Cost(25 + self.embedding.width * 0.01, 500 + self.embedding.width * 60))
        if self.means is not None:
            cost = cost.plus(Cost(20, 500 + 8 * len(self.means.keys) + 2 * self.means.means.size))
        return cost if self.contrasts is None else cost.plus(Cost(10, 600))

    def tree_category_counts(self, category_counts: Array) -> Array:
        dense = category_counts if self.dense_features is None else category_counts[self.dense_features]
        return np.append(dense, np.zeros(sum(each.width for each in self.derived), np.int32))

    def check(self, n_features: int) -> None:
        def require_within(features: Integers, end: int) -> None:
            require(features.dtype.kind == "i" and ((features >= 0) & (features < end)).all(), "a member's features")

        if self.dense_features is not None:
            require_within(self.dense_features, n_features)
            n_features = len(self.dense_features)
        if self.embedding is not None:
            require_within(self.embedding.features, n_features)
        for derived in self.derived:
            require_within(derived.pairs, n_features)


class Rows:
    """Encoded rows, with each view computed once however many scorers read it."""

    def __init__(self, encoded: Matrix, views: Views, n_jobs: int | None) -> None:
        self.encoded, self.views, self.n_jobs = encoded, views, n_jobs

    @cached_property
    def dense(self) -> Floats:
        features = self.views.dense_features
        rows = self.encoded if features is None else self.encoded[:, features]
        return rows if isinstance(rows, np.ndarray) else dense_rows(rows)

    @cached_property
    def embedded(self) -> Floats:
        assert self.views.embedding is not None
        return self.views.embedding.transform(self.dense)

    def with_derived(self, *, means: bool) -> Floats:
        """The dense features, then any contrasts, and then, if asked for, the target means."""
        derived = [each for each in self.views.derived if means or each is not self.views.means]
        return np.concatenate([self.dense, *(each.transform(self.dense) for each in derived)], axis=1)


class Scorer:
    """A fitted function from rows to (n_rows, n_scores) scores."""

    reads_embedding: ClassVar[bool] = True
    reads_contrasts = reads_means = False

    def scores(self, rows: Rows) -> Floats:
        raise NotImplementedError

    @property
    def cost(self) -> Cost:
        """Beyond that of the views, and of the call that all the scorers of its kind share."""
        raise NotImplementedError

    @classmethod
    def summed(cls, scorers: Sequence[Self], weights: Sequence[float]) -> list[Self]:
        """As few scorers as can be, whose scores add up to the weighted sum of these."""
        raise NotImplementedError

    def check(self, views: Views, category_counts: Array, n_scores: int) -> None:
        """`require` whatever `scores` relies on, of a model that is being loaded."""
        raise NotImplementedError


class FoldTask(NamedTuple):
    """What a learner is to fit."""

    table: FoldedTable
    fold: Fold
    data: Dataset  # the table's `fold_data` for this fold
    y: Array  # of every row of the table; it differs from the table's own for a member that fits a logarithm
    seed: int
    relevance: Floats  # of each dense feature, of mean 1, from a model that never saw this fold's held-out rows
    pairs: Integers  # of the features whose target means are offered to trees
    contrasts: Contrasts | None
    n_jobs: int | None
    progress: Progress

    @property
    def loss(self) -> MemberLoss:
        return self.table.loss

    @property
    def weights(self) -> Floats:
        return self.data.row_weights

    @property
    def embedded(self) -> Array:
        return self.table.embedded(self.data)

    @property
    def baseline(self) -> Floats:
        return self.loss.baseline(self.y[self.fold.fitted], self.weights[self.fold.fitted])


class Learner:
    """One member on one fold. Each step gives a more flexible model than the last, and any of them can be kept."""

    def advance(self) -> Floats:
        """Take a step, and return the scores of the held-out rows."""
        raise NotImplementedError

    def mark(self) -> None:
        """Remember the model of the latest step as the one to keep."""
        raise NotImplementedError

    def scorer(self) -> Scorer:
        raise NotImplementedError

    def gains(self) -> Floats | None:
        """How much each dense feature has lowered the loss, if the learner can tell."""
        return None


@dataclass(frozen=True, kw_only=True)
class Member:
    """The settings of a member, as a value that another worker can be sent."""

    kind: ClassVar[str]
    serves_folds: ClassVar[bool] = True  # whether the folds' models are worth keeping beside that of all the rows
    # Whether it estimates `MemberLoss.outcomes` by least squares, whatever the loss.
    fits_outcomes: ClassVar[bool] = False

    log_target: bool = False
    max_steps: int = 1

    def learner(self, task: FoldTask) -> Learner:
        raise NotImplementedError

    def patience(self, best_step: int) -> int:
        """How many steps to take beyond the best so far."""
        return 1

    def step_seconds(self, table: FoldedTable) -> float:
        """An estimate, for one fold on one core."""
        raise NotImplementedError

    def view_bytes(self, table: FoldedTable) -> int:
        """Of the copies of the table that its learners read. By default, the embedding and a copy for each fold."""
        return 4 * len(table.data) * table.embedding.width * (table.n_versions + min(len(table.folds), 4))

    def within(self, table: FoldedTable, seconds: float, limit: Cost) -> Self | None:
        """Settings with which one fold takes about `seconds` and its scorer is within `limit`, or None if none do."""
        raise NotImplementedError

    @property
    def reads_means(self) -> bool:
        return False

    def progress_made(self, n_steps: int) -> dict[str, Any]:
        """For the leaderboard: how far a fit of so many steps went."""
        return {"steps": n_steps}

    @property
    def parameters(self) -> dict[str, Any]:
        """For the leaderboard: the settings that are not the usual ones."""
        settings = ((each, getattr(self, each.name)) for each in fields(self) if each.name != "max_steps")
        return {each.name: value for each, value in settings if value != each.default}


def column_scales(task: FoldTask, kinds: dict[int, float], power: float) -> Floats:
    """A factor for each column of the embedding: that of its kind, times a power of its feature's relevance."""
    embedding = task.table.embedding
    by_kind = np.array([kinds.get(kind, 0.0) for kind in embedding.kinds.tolist()])
    emphasis = (task.relevance + 0.02) ** power
    scales: Floats = by_kind * (emphasis / np.sqrt(np.square(emphasis).mean()))[embedding.features]
    return scales


def stored_precision(values: Array) -> Floats:
    """Rounded to what a model file keeps in four bytes. Rows are always scored in double precision."""
    return values.astype(np.float32).astype(np.float64)
