"""What is known of a version after its launch, as values: its evaluations, its traffic and its drift."""

import re
import time
from datetime import datetime
from typing import Literal

from hedgerow.errors import InputError
from hedgerow_services.store.records import Record

HOUR_SECONDS = 3600
DEFAULT_PERIOD = "24h"

LATENCY_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
"""Upper ends, in seconds. Stored counts go by them, so to change them is to change the format."""

_SPAN = re.compile(r"(\d{1,6}(?:\.\d+)?)\s*([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": HOUR_SECONDS, "d": 24 * HOUR_SECONDS, "w": 168 * HOUR_SECONDS}


def parse_since(text: str) -> float:
    """Seconds since 1970, from a span back from now such as 6h or 7d, or from an ISO date in local time by default."""
    if span := _SPAN.fullmatch(text.strip().lower()):
        return max(time.time() - float(span[1]) * _SECONDS[span[2]], 0)
    try:
        return max(datetime.fromisoformat(text.strip()).timestamp(), 0)
    except (ValueError, OverflowError):
        raise InputError(
            f"since takes a span such as 6h or 7d, or a date such as 2026-03-01, not {text[:50]!r}"
        ) from None


class Score(Record):
    """A value with its 95% confidence interval, whose ends are None if the rows are too few to tell."""

    metric: str
    value: float
    low: float | None = None
    high: float | None = None


class Segment(Record):
    label: str
    rows: int
    scores: list[Score]


class Evaluation(Record):
    model: str
    version: int
    created: float = 0.0
    source: str = ""  # the caller's name for the rows, such as that of their file
    target: str
    rows: int
    metric: str  # the version's own, which comes first among the scores
    scores: list[Score]
    baseline: dict[str, float] = {}  # of always answering these rows' class shares, or their mean
    by: str | None = None
    segments: list[Segment] = []
    training_rows: int | None = None  # how many of the rows the version was fitted on; None if that cannot be told
    is_training_data: bool = False
    new_rows: Segment | None = None  # the scores on the other rows alone, if some are training rows
    notes: list[str] = []


class Bin(Record):
    """A range of values or a category, with its share of the reference's rows and of the recent ones."""

    label: str
    training: float
    recent: float


class ColumnDrift(Record):
    column: str  # empty for the answers
    problems: list[Literal["moved", "gaps", "unseen categories"]] = []
    window: Literal["period", "latest"] = "period"  # which rows this describes: "latest" if only those show a problem
    change: float = 0.0  # the share of the rows that the problems concern
    importance: float = 0.0  # the column's share of what all the columns do for the model
    effect: float = 0.0  # change times importance
    summary: str = ""
    bins: list[Bin] = []


class Drift(Record):
    model: str
    version: int
    since: float  # the start of the first hour that is counted
    rows: int = 0
    has_reference: bool = True
    drifted: list[str] = []  # the input columns with a problem, the greatest effect first
    columns: list[ColumnDrift] = []  # those, and then the others by importance
    answers: ColumnDrift | None = None
    estimated_scores: dict[str, float] = {}  # of a calibrated classifier, without labels
    assumption: str = ""  # on which the estimate rests
    notes: list[str] = []


class Shadowing(Record):
    """How a version's answers in the background compared with those that callers got."""

    rows: int = 0
    disagreed: int = 0  # rows with another label, or with a value that differs by over 1%
    disagreement: float = 0.0  # their share
    mean_difference: float = 0.0  # of the values, or the probability that went to other classes
    most_difference: float = 0.0
    shed: int = 0  # rows that were passed over, under load
    failed: int = 0  # rows that it could not answer


class Traffic(Record):
    """The calls to one version in one hour, or in a whole period."""

    version: int
    start: float
    calls: int = 0
    errors: int = 0
    rows: int = 0
    seconds: float = 0.0  # in all the calls together
    latency_counts: list[int] = []  # calls by `LATENCY_BUCKETS`, and last the slower ones
    median_seconds: float | None = None
    p99_seconds: float | None = None
    shadow: Shadowing | None = None


class ModelTraffic(Record):
    model: str
    since: float
    versions: list[Traffic] = []  # over the whole period
    hours: list[Traffic] = []  # oldest first; an hour without calls is left out
