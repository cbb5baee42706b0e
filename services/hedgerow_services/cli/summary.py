"""A version in words: its columns, scores and leaderboard."""

from typing import TYPE_CHECKING, Any

from hedgerow_services.cli.display import table

if TYPE_CHECKING:
    from hedgerow_services.store.records import ColumnRecord, JobRecord, VersionRecord

_MOST_COLUMNS = 100
_MOST_CANDIDATES = 15
_MOST_VALUES = 6
_MOST_LEADERS = 4


def version_lines(record: "VersionRecord") -> list[str]:
    from hedgerow_services.store.compatibility import threshold_words

    origin = f"of {record.target!r} on {record.rows:,} rows" if record.job else "(imported)"
    lines = [f"{record.model}@{record.version}: {record.algorithm}, {record.task} {origin}"]
    if record.classes:
        lines.append(f"Classes: {_some(record.classes, len(record.classes))}")
    if record.positive_class is not None:
        lines.append(f"Positive class: {record.positive_class}{threshold_words(record)}")
    if record.exposure:
        lines.append(f"Predictions and scores are per unit of {record.exposure!r}.")
    if record.quantiles:
        lines.append(f"Quantiles: {', '.join(f'{level:g}' for level in record.quantiles)}")
    lines += ["", *_schema_lines(record)]
    if record.leaderboard:
        header = ["algorithm", record.metric, "bytes", "µs a row", "outcome", "parameters"]
        rows = [
            [line.algorithm, line.score, line.size_bytes, line.latency_us, line.outcome, assignments(line.parameters)]
            for line in record.leaderboard[:_MOST_CANDIDATES]
        ]
        lines += ["", "Leaderboard:", *table(header, rows)]
        if (more := len(record.leaderboard) - len(rows)) > 0:
            lines.append(f"... and {more:,} more (--json and the report list all)")
    if record.scores:
        scores = [(name, score, record.baseline.get(name)) for name, score in record.scores.items()]
        lines += ["", f"Scored on {record.scored_on} ({record.scored_rows:,} rows):"]
        lines += table(["metric", "model", "baseline"], scores)
    if found := record.intervals:
        lines.append(
            f"{found.coverage:.0%} intervals cover {found.covered:.1%} of those rows, "
            f"with a mean width of {found.mean_width:.4g} and a median of {found.median_width:.4g}."
        )
    if record.comparison:
        lines.append(f"Retrained, and {record.comparison.reason}.")
    if warning := record.baseline_warning:
        lines.append(f"Warning: {warning}.")
    return lines


def leaders_line(job: "JobRecord") -> str:
    """The head of a running job's leaderboard, or nothing if it has none."""
    scores = [f"{line.algorithm} {line.score:.4g}" for line in job.leaderboard if line.score is not None]
    return f"{job.metric} so far: {', '.join(scores[:_MOST_LEADERS])}" if scores else ""


def assignments(parameters: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in parameters.items())


def _schema_lines(record: "VersionRecord") -> list[str]:
    if not record.columns:
        return [f"Inputs: {record.width:,} numbers, by position"]
    lines = table(["column", "kind", "values"], map(_column_row, record.columns[:_MOST_COLUMNS]))
    more = len(record.columns) - _MOST_COLUMNS
    return [*lines, f"... and {more:,} more columns (--json lists all)"] if more > 0 else lines


def _column_row(column: "ColumnRecord") -> list[str]:
    return [column.name, column.kind, _some(column.categories, column.category_count)]


def _some(values: list[Any], count: int) -> str:
    shown = ", ".join(map(str, values[:_MOST_VALUES]))
    return f"{shown}, ... ({count:,} in all)" if count > _MOST_VALUES else shown
