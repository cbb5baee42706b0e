"""Commands on how a version does after its launch."""

from typing import TYPE_CHECKING

from hedgerow_services.cli.clients import connect, manage
from hedgerow_services.cli.display import conclude, moment, note, table
from hedgerow_services.cli.shared_options import AsJson, File, ReadingOptions

if TYPE_CHECKING:
    from hedgerow_services.store.monitoring_records import Drift, Evaluation, Score, Traffic


def evaluate(
    model: str,
    file: File,
    /,
    *more: str,
    target: str | None = None,
    by: str | None = None,
    reading: ReadingOptions = None,
    as_json: AsJson = False,
) -> None:
    """Score a version on labelled rows, with confidence intervals, and keep the result with it.

    Parameters
    ----------
    model
        NAME, NAME@VERSION or NAME@ALIAS.
    file
        The rows, from wherever train reads them; - for standard input.
    more
        Further files, with the same columns.
    target
        The column of true answers, if the version does not know it or it has another name here.
    by
        A column, for each of whose values there are scores too. It need not be an input of the model.
    """
    with connect() as client:
        found = client.evaluate(model, [file, *more], target=target, by=by, reading=reading)
    note(*found.notes)
    conclude(as_json, found, *evaluation_lines(found))


def evaluation_lines(found: "Evaluation") -> list[str]:
    what = "training rows" if found.is_training_data else "rows"
    rows = ([each.metric, each.value, _interval(each), found.baseline.get(each.metric)] for each in found.scores)
    lines = [f"{found.model}@{found.version} on {found.rows:,} {what}, for {found.target!r}:"]
    lines += table(["metric", "score", "95% interval", "baseline"], rows)
    metrics = [each.metric for each in found.scores[:3]]
    for title, segments in (("", [found.new_rows] if found.new_rows else []), (found.by, found.segments)):
        cells = [{each.metric: f"{each.value:.4g} ({_interval(each)})" for each in part.scores} for part in segments]
        rows = ([part.label, part.rows, *map(own.get, metrics)] for part, own in zip(segments, cells, strict=True))
        lines += ["", *table([title or "", "rows", *metrics], rows)] if segments else []
    return lines


def _interval(score: "Score") -> str:
    return "unknown" if score.low is None else f"{score.low:.4g} to {score.high:.4g}"


def evaluations(model: str, /, *, as_json: AsJson = False) -> None:
    """List the evaluations that are kept with a version, oldest first."""
    with manage() as client:
        found = client.evaluations(model)
    conclude(as_json, found, *evaluation_table(found))


def evaluation_table(found: list["Evaluation"]) -> list[str]:
    rows = (
        [
            *(moment(each.created), each.source, each.rows, each.metric, each.scores[0].value),
            *(_interval(each.scores[0]), each.by, "training data" if each.is_training_data else ""),
        ]
        for each in found
    )
    return table(["evaluated", "source", "rows", "metric", "score", "95% interval", "by", "note"], rows)


def drift(model: str, /, *, since: str | None = None, as_json: AsJson = False) -> None:
    """Name the columns that have moved, gained gaps or gained unseen categories, the greatest effect first.

    Parameters
    ----------
    model
        NAME, NAME@VERSION or NAME@ALIAS.
    since
        A span back from now such as 6h or 7d, or a time such as 2026-03-01T09:00; 24h if not given.
    """
    with manage() as client:
        found = client.drift(model, since=since)
    note(*found.notes * found.has_reference)
    conclude(as_json, found, *_drift_lines(found))


def _drift_lines(found: "Drift") -> list[str]:
    if not found.has_reference:
        return found.notes
    n_drifted = len(found.drifted)
    if not (found.rows or n_drifted):
        return [f"{found.model}@{found.version}: drift is unknown, with no rows since {moment(found.since)}."]
    verdict = f"{n_drifted} of {len(found.columns)} columns drifted" if n_drifted else "no column drifted"
    lines = [f"{found.model}@{found.version}: {verdict} in {found.rows:,} rows since {moment(found.since)}."]
    rows = [
        [
            each.column,
            ", ".join(each.problems),
            f"{each.effect:.3f}",
            "latest" if each.window == "latest" else "all",
            each.summary,
        ]
        for each in found.columns[:n_drifted]
    ]
    lines += ["", *table(["column", "problem", "effect", "rows", "what changed"], rows)] if rows else []
    if found.answers and found.answers.problems:
        lines += ["", f"The answers have moved: {found.answers.summary}."]
    if found.estimated_scores:
        lines += ["", f"Estimated without labels, assuming that {found.assumption}:"]
        lines += table(["metric", "estimate"], found.estimated_scores.items())
    return lines


def traffic(model: str, /, *, since: str | None = None, hourly: bool = False, as_json: AsJson = False) -> None:
    """Show each version's calls, errors and latency, and how a shadow's answers compare.

    Parameters
    ----------
    model
        NAME for every version, or NAME@VERSION or NAME@ALIAS for one.
    since
        A span back from now such as 6h or 7d, or a time such as 2026-03-01T09:00; 24h if not given.
    hourly
        Show each hour apart.
    """
    with manage() as client:
        found = client.traffic(model, since=since)
    rows = (
        [
            *(moment(each.start), each.version, each.calls, each.errors, each.rows),
            *(seconds and f"{1000 * seconds:.3g}" for seconds in (each.median_seconds, each.p99_seconds)),
            _shadow_words(each),
        ]
        for each in (found.hours if hourly else found.versions)
    )
    header = ["hour" if hourly else "since", "version", "calls", "errors", "rows", "median ms", "p99 ms", "as a shadow"]
    conclude(as_json, found, *table(header, rows))


def _shadow_words(each: "Traffic") -> str:
    if (shadow := each.shadow) is None:
        return ""
    return (
        f"disagreed on {shadow.disagreement:.1%} of {shadow.rows:,} rows; apart by {shadow.mean_difference:.4g} on "
        f"average and {shadow.most_difference:.4g} at most; {shadow.shed:,} shed, {shadow.failed:,} failed"
    )
