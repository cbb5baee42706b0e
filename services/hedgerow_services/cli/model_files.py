"""Commands that write a version or its report to a file, and that add a version from one."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from cyclopts import Parameter

from hedgerow.errors import InputError, ModelFileError
from hedgerow_services.cli.aliases import promote_with_notes
from hedgerow_services.cli.clients import connect, manage
from hedgerow_services.cli.display import conclude, note
from hedgerow_services.cli.monitoring import evaluation_lines
from hedgerow_services.cli.shared_options import AsJson, File, ReadingOptions
from hedgerow_services.files.destination import destination, require_suffix
from hedgerow_services.files.options import Reading

if TYPE_CHECKING:
    from hedgerow_services.store.monitoring_records import Evaluation

Output: TypeAlias = Annotated[Path | None, Parameter(alias=["-o", "--output"], help="The file to write.")]


def report(model: str, /, output: Output = None, *, columns: str | None = None, as_json: AsJson = False) -> None:
    """Write a version's report as one HTML page, by default NAME-VERSION.html.

    Parameters
    ----------
    columns
        For a kernel model, the two columns to draw its boundary on, as A,B. Without them, a projection.
    """
    if output:
        require_suffix(output, [".html", ".htm"], "an HTML page")
    from hedgerow.model_file import loads
    from hedgerow_services.report.page import render_page

    with manage() as client:
        record = client.describe(model)
        reference = f"{record.model}@{record.version}"
        pair = columns.split(",") if columns else None
        page = render_page(record, client.report(reference), lambda: loads(client.export(reference)), pair)
    _save(output or Path(f"{record.model}-{record.version}.html"), page.encode(), record, as_json)


def export(model: str, /, output: Output = None, *, as_json: AsJson = False) -> None:
    """Write a version for hedgerow.load, by default as NAME-VERSION.hedgerow, or as ONNX if the name ends in .onnx."""
    if output:
        require_suffix(output, [".hedgerow", ".safetensors", ".onnx"], "Hedgerow's own model file or ONNX")
    with manage() as client:
        record = client.describe(model)
        content = client.export(f"{record.model}@{record.version}")
    if output and output.suffix.lower() == ".onnx":
        from hedgerow.interop.exporting import to_onnx
        from hedgerow.model_file import loads

        content = to_onnx(loads(content)).SerializeToString()
    _save(output or Path(f"{record.model}-{record.version}.hedgerow"), content, record, as_json)


def _save(path: Path, content: bytes, record: Any, as_json: bool) -> None:
    with destination(path) as file:
        file.write(content)
    conclude(as_json, {"model": record.model, "version": record.version, "path": str(path)}, str(path))


def import_(
    file: Path,
    /,
    name: str,
    *,
    classes: str | None = None,
    data: File | None = None,
    target: str | None = None,
    reading: ReadingOptions = None,
    promote: bool = False,
    force: bool = False,
    as_json: AsJson = False,
) -> None:
    """Add a model file of Hedgerow, XGBoost or LightGBM as the next version of a model.

    Parameters
    ----------
    classes
        The labels of the classes 0, 1 and so on, as A,B. The files of XGBoost and LightGBM do not hold them.
    data
        Labelled rows that the model was not fitted on. They give it scores, a report and a reference for drift.
    target
        The column of true answers in those rows. By default, the only one that is not an input.
    promote
        Make the new version live. If that is refused, the command fails, and the version stays stored.
    force
        Promote even if its columns, classes or positive class differ from the live version's.
    """
    if target and not data:
        raise InputError("--target names a column of the rows that --data gives: add --data FILE")
    evaluation = None
    with manage() as client:
        try:
            record = client.import_model(name, file, classes=None if classes is None else _labels(classes))
        except (InputError, ModelFileError) as error:
            raise InputError(f"{file}: {error}") from None
        if data:
            evaluation = _first_evaluation(reference := f"{name}@{record.version}", data, target, reading)
            record = client.describe(reference)
        if promote:
            promote_with_notes(client, name, record.version, "live", force)
        live = any(each.model == name and each.aliases.get("live") == record.version for each in client.models())
    if not live:
        note(f"it is not live yet: `hedgerow promote {name} {record.version}` makes it so")
    result = record.model_dump() | {"live": live, "evaluation": evaluation and evaluation.model_dump()}
    lines = ["", *evaluation_lines(evaluation)] if evaluation else []
    conclude(as_json, result, f"Imported {name}@{record.version}.", *lines)


def _first_evaluation(reference: str, data: str, target: str | None, reading: Reading | None) -> "Evaluation":
    try:
        with connect() as client:
            evaluation = client.evaluate(reference, data, target=target, reading=reading)
    except (InputError, OSError) as error:
        advice = f"{reference} was imported without scores: `hedgerow evaluate {reference} FILE` adds them"
        raise InputError(f"{error}. {advice}") from None
    note(*evaluation.notes)
    return evaluation


def _labels(listed: str) -> list[str] | list[int]:
    """Whole numbers if all are, as they would be in a file's target column."""
    labels = [label.strip() for label in listed.split(",")]
    return list(map(int, labels)) if all(re.fullmatch(r"0|-?[1-9]\d*", label) for label in labels) else labels
