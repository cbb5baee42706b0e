"""Judging a retrained model beside the live version, on the same rows, which neither was fitted on.

The published model is fitted on every row. So a copy of it is fitted without some of the rows that are new to the live
version, and stands in for it on those. Its held-out scores would not do: they come from fewer rows or fewer trees, and
would make every retraining look worse than it is.
"""

import math
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from hedgerow.arrays import Array, Integers
from hedgerow.auto.estimators import Auto
from hedgerow.data.dataset import Dataset
from hedgerow.data.preparation import Roles, target_reader
from hedgerow.data.table import Table
from hedgerow.errors import InputError
from hedgerow.estimator import Classifier, Estimator
from hedgerow.evaluation.labelled import read_labelled
from hedgerow.evaluation.uncertainty import Estimate, loss_difference, scores_with_intervals
from hedgerow.progress import Progress
from hedgerow.selection.baseline import deciding_metric
from hedgerow.selection.decision import DecisionClassifier
from hedgerow.selection.metrics import METRICS, Answers, all_scores, score
from hedgerow.selection.objective import unlike_metrics
from hedgerow.selection.splits import HELD_OUT_SHARE, numbered, with_inputs
from hedgerow.selection.training import Trained
from hedgerow.selection.work import Runner, Source
from hedgerow_services.errors import ModelFileError, NotFoundError
from hedgerow_services.store.records import Comparison, JobSpec, Verdict, VersionRecord
from hedgerow_services.store.store import Store
from hedgerow_services.training.stored_version import StoredVersion
from hedgerow_services.training.tables import read_table

_FEWEST_NEW_ROWS = 20
_MOST_JUDGED_ROWS = 50_000
_LARGEST_SHARE_OF_NEW_ROWS = 0.5
_JUDGED_EVENTS, _FEWEST_EVENTS = 50, 10
_LEARNING_EXPONENT = 0.3  # an error falls with the number of training rows to about this power, or more slowly

_FINDINGS = {
    "better": "it is better than {}",
    "no worse": "it is not worse beyond noise than {}",
    "worse": "it is worse beyond noise than {}",
    "unknown": "there are too few new rows to compare it with {}",
}


class LiveVersion(NamedTuple):
    """The version that a job retrains, and the job's table."""

    stored: StoredVersion
    table: Table
    matrix: Any


def read_live_version(store: Store, spec: JobSpec) -> LiveVersion | str:
    """Or else why it cannot be read."""
    try:
        stored = StoredVersion.read(store.models, store.models.version(spec.model, spec.retrains or 0))
    except (NotFoundError, ModelFileError) as error:
        return str(error)
    return LiveVersion(stored, *read_table(store.datasets, store.datasets.get(spec.dataset)))


def require_same_reading(live: LiveVersion | str, spec: JobSpec) -> None:
    """Refuse a table whose target would make the new version's answers 60 times the live one's, or a 60th."""
    if isinstance(live, str):
        return
    values = live.table.columns[spec.target]
    own = target_reader(spec.target, values, Roles("regression"))
    trained = own.as_in_training(live.stored.model.schema_.span_target)
    if not np.allclose(own.read(values)[0], trained.read(values)[0]):
        raise InputError(
            f"this table and that of version {spec.retrains} disagree on whether a value of {spec.target!r} such as "
            "45:10 is hours and minutes, or minutes and seconds: write all three parts, as in 0:45:10"
        )


def compare_with_live(
    live: LiveVersion | str, spec: JobSpec, trained: Trained, data: Dataset, progress: Progress
) -> Comparison:
    assert spec.retrains is not None
    progress.report(0, f"comparing with version {spec.retrains}")
    try:
        if isinstance(live, str):
            raise InputError(live)
        return _compare(live, spec, trained, data, progress)
    except InputError as error:
        reason = f"it cannot be compared with version {spec.retrains}: {error}"
        return Comparison(against=spec.retrains, verdict="unknown", reason=reason)


def _compare(live: LiveVersion, spec: JobSpec, trained: Trained, data: Dataset, progress: Progress) -> Comparison:
    record, roles = live.stored.record, Roles(weight=spec.weight, exposure=spec.exposure)
    rows = read_labelled(live.stored.model, live.table, live.matrix, spec.target, roles).data
    if len(rows) != len(data):
        raise InputError("the two read the target differently")
    overlap = live.stored.overlap(rows)
    lacks_new_rows = overlap is not None and overlap.is_new.sum() < _FEWEST_NEW_ROWS
    is_new = np.ones(len(data), bool) if overlap is None or lacks_new_rows else overlap.is_new
    fitted, judged = _split(data, is_new, record.rows, spec.seed)
    with warnings.catch_warnings(action="ignore"):  # only the published model's concern the user
        copy = _refitted(trained.model, fitted, progress)
    held, name = replace(data, validation=None).take(judged), f"version {record.version}"
    pair = Answers.of(live.stored.model, rows.take(judged)), Answers.of(copy, held)
    positives = _positive(live.stored.model), _positive(trained.model)
    groups = held.copies if held.groups is None else held.groups
    wanted = deciding_metric(trained.metric, getattr(trained.model, "threshold_", None))
    metric = _shared_metric(wanted, pair, positives)
    old, new = (score(answers, metric, at) or 0.0 for answers, at in zip(pair, positives, strict=True))
    worse_by, caveat = loss_difference(pair, positives, metric, groups), " that neither was fitted on"
    if lacks_new_rows:
        caveat = f" that favour {name}, which was fitted on them"
    elif overlap is None and _does_better_than_recorded(pair[0], positives[0], metric, record.scores.get(metric)):
        old = record.scores[metric]
        caveat = f"; the table seems to hold the rows of {name}, so its recorded score is used"
        worse_by = _beside_recorded(pair[1], positives[1], metric, old, groups)
    elif overlap is None:
        caveat = f", some of which {name} may have been fitted on"
    verdict = _verdict(worse_by, _allowance(metric, new, min(len(data), record.rows) / len(fitted)))
    verdict = "unknown" if verdict == "worse" and lacks_new_rows else verdict
    finding = _FINDINGS[verdict].format(name)
    if verdict in ("better", "no worse") and _falls_to_baseline(record, pair[1], fitted, held, metric, positives[1]):
        verdict, finding = "unknown", f"it does not beat its baseline, as {name} did, so the labels may be wrong"
    return Comparison(
        against=record.version,
        verdict=verdict,
        reason=f"{finding}: {metric} {new:.4g} against {old:.4g}, on {len(judged):,} rows{caveat}",
        metric=metric,
        rows=len(judged),
        score=new,
        live_score=old,
        worse_by_at_least=worse_by.low if worse_by else None,
        worse_by_at_most=worse_by.high if worse_by else None,
    )


def _refitted(model: Estimator, data: Dataset, progress: Progress) -> Estimator:
    """A clone lacks the positive class, for which `auto` chooses its blend and its threshold."""
    copy: Estimator = clone(model)
    inner = clone(copy.estimator) if isinstance(copy, DecisionClassifier) and copy.estimator is not None else copy
    if not isinstance(inner, Auto):
        return copy.fit_encoded(data, progress)
    runner = Runner(Source(lambda: data))
    held, _ = inner.fit_shared(runner, progress, _positive(model), records_scores=inner is not copy)
    if isinstance(copy, DecisionClassifier) and isinstance(inner, Classifier):
        return copy.adopt(inner, data, held)
    return copy


def _split(data: Dataset, is_new: Array, n_live_rows: int, seed: int) -> tuple[Dataset, Integers]:
    """The rows for the copy, and the numbers of those to judge on. The new rows are split by the job's own rule.

    Leaving out j of n rows harms the copy in proportion to j / n, and the noise falls as 1 / √j. With j near n^(2/3),
    the harm stays within the noise at any size. Rows beyond those that the live version had can be spared freely.
    """
    numbers = numbered(data)
    new = replace(numbers, validation=None).take(np.flatnonzero(is_new))
    if not new.row_weights.any():
        raise InputError("no new row has any weight")
    wanted = max(1.5 * len(data) ** (2 / 3), len(data) - n_live_rows, _JUDGED_EVENTS / _event_share(data))
    n_judged = min(wanted, HELD_OUT_SHARE * len(data), _LARGEST_SHARE_OF_NEW_ROWS * len(new), _MOST_JUDGED_ROWS)
    fitted, judged = new.splittable().hold_out(n_judged / len(new), seed)
    return with_inputs(numbers.take(np.union1d(np.flatnonzero(~is_new), fitted.X)).splittable(), data), judged.X


def _event_share(data: Dataset) -> float:
    """Of the rows that do not have the commonest class or value, on which a score mostly rests."""
    return max(1 - float(np.unique(data.y, return_counts=True)[1].max()) / len(data), 1 / len(data))


def _allowance(metric: str, value: float, rows_ratio: float) -> float:
    """How much of its error the copy may owe to having fewer rows than both versions, by a usual learning curve."""
    error = 1 - value if METRICS[metric].higher_is_better else value
    return error * (1 - math.pow(max(rows_ratio, 1), -_LEARNING_EXPONENT))


def _falls_to_baseline(
    live: VersionRecord, answers: Answers, fitted: Dataset, held: Dataset, metric: str, positive: int
) -> bool:
    """Whether the new model may be no better than its baseline, and is surely less so than the live version was.

    On rows whose labels are scrambled, a model that has learned nothing beats a good one.
    """
    has_events = _event_share(held) * len(held) >= _FEWEST_EVENTS
    if not (has_events and live.beats_baseline and metric in live.scores.keys() & live.baseline.keys()):
        return False
    trivial, loss = Answers.trivial(fitted, held, answers.objective), METRICS[metric].loss
    gain = loss_difference((answers, trivial), (positive, positive), metric, held.groups)
    if gain is None or gain.low is None or gain.high is None:
        return False
    return gain.low <= 0 and gain.high < (loss(live.baseline[metric]) - loss(live.scores[metric])) / 2


def _positive(model: Estimator) -> int:
    return model.positive_position_ if isinstance(model, Classifier) else 1


def _shared_metric(wanted: str, pair: tuple[Answers, Answers], positives: tuple[int, int]) -> str:
    """The wanted metric, or else the first that is defined for both and means the same."""
    first, second = (all_scores(answers, at, [wanted]) for answers, at in zip(pair, positives, strict=True))
    unlike = unlike_metrics([answers.objective for answers in pair])
    if pair[0].has_two_classes != pair[1].has_two_classes:  # one f1 is of the positive class, and the other a mean
        unlike = [*unlike, "f1"]
    for metric in (wanted, *second):
        if metric in first and metric in second and metric not in unlike:
            return metric
    raise InputError("no metric is defined for both")


def _does_better_than_recorded(answers: Answers, positive: int, metric: str, recorded: float | None) -> bool:
    """Whether a version does better on these rows, beyond noise, than it did on rows that were held out from it."""
    found, loss = scores_with_intervals(answers, positive, [metric])[metric], METRICS[metric].loss
    return recorded is not None and max(loss(each) for each in found if each is not None) < loss(recorded)


def _beside_recorded(
    answers: Answers, positive: int, metric: str, recorded: float, groups: Integers | None
) -> Estimate | None:
    """By how much the answers are worse than a recorded score, which is taken to be as uncertain as theirs."""
    found, loss = scores_with_intervals(answers, positive, [metric], groups)[metric], METRICS[metric].loss
    value, is_perfect = loss(found.value) - loss(recorded), found.value == int(METRICS[metric].higher_is_better)
    if found.low is None or found.high is None:
        return Estimate(value, value, 0.0) if is_perfect else None  # no score is better
    reach = math.sqrt(2) * (found.high - found.low) / 2
    return Estimate(value, value - reach, value + reach)


def _verdict(worse_by: Estimate | None, allowance: float) -> Verdict:
    if worse_by is None or worse_by.low is None or worse_by.high is None:
        return "unknown"
    return "worse" if worse_by.low > allowance else "better" if worse_by.high < 0 else "no worse"
