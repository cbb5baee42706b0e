"""Commands on jobs."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hedgerow_services.cli.clients import manage
from hedgerow_services.cli.display import conclude, moment, note, progress_bar, table
from hedgerow_services.cli.shared_options import AsJson
from hedgerow_services.cli.summary import leaders_line, version_lines
from hedgerow_services.errors import UnavailableError

if TYPE_CHECKING:
    from hedgerow_services.client.manager import Manager
    from hedgerow_services.client.uploads import OnUpload
    from hedgerow_services.store.records import JobRecord

HELD_BACK = 3
"""The exit status of a job whose version was stored, but is not live as was asked, or did not pass its comparison."""


def jobs(*, limit: int = 100, as_json: AsJson = False) -> None:
    """List the latest jobs, newest first."""
    with manage() as client:
        records = client.jobs(limit)
    conclude(as_json, records, *_job_table(records))


def job(id: str, /, *, wait: bool = False, as_json: AsJson = False) -> int:
    """Show a job. With --wait, follow it to its end, and exit with the status that train or retrain would."""
    with manage() as client:
        if not wait:
            record = client.job(id)
            conclude(as_json, record, *_job_table([record]))
            return 0
        with progress_bar() as show:
            record = _follow(client, id, show)
        return _announce(client, record, [], as_json)


def cancel(id: str, /, *, as_json: AsJson = False) -> None:
    """Cancel a queued or running job."""
    with manage() as client:
        record = client.cancel(id)
    if record.state != "cancelled":
        note(f"job {id} had already {record.state}, so nothing was cancelled")
    conclude(as_json, record, *_job_table([record]))


def run_job(
    client: "Manager", submit: Callable[["OnUpload"], "JobRecord"], source: str, detach: bool, as_json: bool
) -> int:
    """Submit a job, follow it unless detached, and return the command's status."""
    with progress_bar() as show:
        show(f"reading {source}", 0)
        submitted = submit(lambda sent, total: show("uploading", sent / total))
        ended = None if detach else _follow(client, submitted.job, show)
    if ended is None:
        conclude(as_json, submitted, submitted.job)
        return 0
    return _announce(client, ended, submitted.notes, as_json)


def _follow(client: "Manager", id: str, show: Callable[[str, float], None]) -> "JobRecord":
    shown = {""}

    def on_progress(record: "JobRecord") -> None:
        show(record.note or record.state, record.progress)
        if (line := leaders_line(record)) not in shown:
            shown.add(line)
            print(line, file=sys.stderr)

    try:
        return client.wait(
            id,
            on_progress=on_progress,
            on_outage=lambda error: note(f"{error}; trying again for up to two minutes"),
        )
    except (KeyboardInterrupt, UnavailableError):
        note(f"job {id} goes on: `hedgerow job {id} --wait` follows it, and `hedgerow cancel {id}` stops it")
        raise


def _announce(client: "Manager", record: "JobRecord", file_notes: list[str], as_json: bool) -> int:
    """Print how a job ended, and return the command's status."""
    from hedgerow_services.client.manager import JobFailedError

    new_notes = [text for text in record.notes if text not in file_notes]
    document: dict[str, Any] = record.model_dump() | {"task": record.spec.task, "notes": file_notes + new_notes}
    if record.state != "succeeded":
        if not as_json:
            raise JobFailedError(record)
        note(str(JobFailedError(record)))
        conclude(as_json, document)
        return 1
    note(*new_notes)
    reference = f"{record.model}@{record.version}"
    version = client.describe(reference)
    facts = version.model_dump(
        include={
            *("algorithm", "columns", "classes", "positive_class", "threshold", "threshold_rule", "calibrated"),
            *("metric", "scores", "baseline", "beats_baseline", "leaderboard"),
        }
    )
    waiting = f"is not live yet: `hedgerow promote {record.model} {record.version}` makes it so."
    standing = f"{reference} {'is live.' if record.live else waiting}"
    if as_json and not record.live:
        note(standing)
    conclude(as_json, document | facts, *version_lines(version), "", standing)
    is_passed = record.comparison is None or record.comparison.is_passed
    return 0 if (record.live if record.spec.promote else is_passed) else HELD_BACK


def _job_table(records: list["JobRecord"]) -> list[str]:
    return table(
        ["job", "state", "model", "version", "algorithm", "done", "submitted", "note"],
        (
            [
                *(each.job, each.state, each.model, each.version, each.spec.algorithm),
                *(f"{each.progress:.0%}", moment(each.submitted), each.error or each.note),
            ]
            for each in records
        ),
    )
