"""Commands that describe stored models."""

from contextlib import suppress
from typing import TYPE_CHECKING, Literal

from hedgerow.catalogue import is_single_tree
from hedgerow.errors import InputError
from hedgerow_services.cli.clients import manage
from hedgerow_services.cli.display import conclude, moment, table
from hedgerow_services.cli.monitoring import evaluation_table
from hedgerow_services.cli.shared_options import AsJson
from hedgerow_services.cli.summary import assignments, version_lines
from hedgerow_services.errors import NotFoundError
from hedgerow_services.sizes import size_in_words

if TYPE_CHECKING:
    from hedgerow_services.client.manager import Manager
    from hedgerow_services.store.monitoring_records import Evaluation
    from hedgerow_services.store.records import ModelRecord, VersionRecord

_LATEST_EVALUATIONS = 5


def models(*, as_json: AsJson = False) -> None:
    """List the models, with their versions, aliases and the space that they use."""
    with manage() as client:
        records = client.models()
        notes = [] if as_json else [_model_notes(client, record) for record in records]
    rows = (
        [
            record.model,
            ", ".join(map(str, record.versions)),
            assignments(record.aliases),
            size_in_words(record.size_bytes),
            "; ".join(remarks),
        ]
        for record, remarks in zip(records, notes, strict=False)
    )
    conclude(as_json, records, *table(["model", "versions", "aliases", "space", "note"], rows))


def _model_notes(client: "Manager", record: "ModelRecord") -> list[str]:
    notes = [f"version {version} refused: {reason}" for version, reason in record.refusals.items()]
    notes += [f"version {trial.version} is {trial} of {trial.alias}" for trial in record.trials]
    if live := record.aliases.get("live"):
        with suppress(NotFoundError):  # deleted since it was listed
            if client.describe(f"{record.model}@{live}").beats_baseline is False:
                notes.append(f"version {live} does not beat its baseline")
    return notes


def show(model: str, /, *, tree: Literal["text", "rules", "dot"] = "text", as_json: AsJson = False) -> None:
    """Describe a version, and print it if it is a single tree.

    Parameters
    ----------
    model
        NAME, NAME@VERSION or NAME@ALIAS.
    tree
        The form of the tree. Graphviz's dot is printed alone, to be piped.
    """
    with manage() as client:
        record = client.describe(model)
        evaluations = client.evaluations(f"{record.model}@{record.version}")
        drawing = None
        if is_single_tree(record.algorithm):
            from hedgerow.model_file import loads
            from hedgerow.selection.decision import inner_model

            fitted = inner_model(loads(client.export(f"{record.model}@{record.version}")))
            drawing = getattr(fitted, f"export_{tree}")()
        elif tree != "text":
            raise InputError(f"only a single tree can be printed, and {model} is {record.algorithm}")
    lines = [] if tree == "dot" else _description(record, evaluations)
    document = record.model_dump() | {"tree": drawing, "evaluations": evaluations}
    conclude(as_json, document, *lines, *(drawing or "").splitlines())


def _description(record: "VersionRecord", evaluations: list["Evaluation"]) -> list[str]:
    lines = [*version_lines(record), "", f"Parameters: {assignments(record.parameters)}"]
    lines.append(f"Created: {moment(record.created)}, {record.size_bytes:,} bytes")
    if record.tags:
        lines.append(f"Tags: {', '.join(record.tags)}")
    lines += [f"Note: {text}" for text in (record.note, *record.notes) if text and text != record.baseline_warning]
    if evaluations:
        lines += ["", *evaluation_table(evaluations[-_LATEST_EVALUATIONS:])]
    return [*lines, ""]
