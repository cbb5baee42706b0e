"""A client's calls that upload a table: to train on it, to evaluate a model on it, or to keep it."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from hedgerow import catalogue
from hedgerow.errors import unknown_name
from hedgerow_services.client.base import name_list
from hedgerow_services.client.evaluation_data import evaluation_rows, only_other_column
from hedgerow_services.client.inputs import part_bytes
from hedgerow_services.client.jobs import OnProgress
from hedgerow_services.client.manager import JobFailedError, Manager
from hedgerow_services.client.row_source import VALUES_TARGET, RowSource
from hedgerow_services.client.training_data import TrainingData, read_training_data
from hedgerow_services.errors import InputError
from hedgerow_services.files.options import Reading
from hedgerow_services.files.sources.names import names_files, source_name
from hedgerow_services.messages import record_fields
from hedgerow_services.store.monitoring_records import Evaluation
from hedgerow_services.store.names import check_name
from hedgerow_services.store.records import DatasetRecord, JobRecord, JobSpec, RetrainingPlan
from hedgerow_services.v1.monitoring_pb2 import EvaluateRequest
from hedgerow_services.v1.training_pb2 import RetrainingRequest
from hedgerow_services.wire import Rows, row_groups

OnUpload: TypeAlias = Callable[[int, int], None]
"""Called with the rows sent so far, and the rows in all."""


class UploadCalls(Manager):
    def train(
        self,
        /,
        rows: Any,
        target: Any,
        name: str,
        *,
        algorithm: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        validation: Any = None,
        validation_query: str | None = None,
        reading: Reading | None = None,
        wait: bool = True,
        on_upload: OnUpload | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> JobRecord:
        """Upload rows, queue a job on them, and wait for its success.

        Parameters
        ----------
        rows : path, data frame, dict of columns, list of dict, array or sparse matrix
            The training rows. A path may be a file, a folder, a glob, an s3:// or https:// address, a list of these,
            or "-" for standard input; or a SQLite file or postgresql:// address, with `Reading(query=...)`.
        target : str or sequence
            The column to predict, or the values themselves.
        name : str
            The model to add a version to.
        algorithm : str, optional
            A name from `hedgerow algorithms`. By default "auto", or "forest" for a job with parameters or a search.
        parameters : dict, optional
            The algorithm's parameters.
        validation : optional
            Rows to score on, in any form that `rows` takes; (rows, values) if the target is given as values.
        validation_query : str, optional
            The SQL that selects the rows to score on, from the database `validation`, or else from that of `rows`.
        reading : Reading, optional
            How to read files that do not speak for themselves.
        wait : bool, default True
            If false, return as soon as the job is queued.
        on_upload : callable, optional
            Called with the rows of a table that have been sent, and its rows in all.
        on_progress : callable, optional
            Called with the job after each change.
        **options
            Any job option, such as `group`, `calibrate` or `promote`. The columns in `ignore` are not uploaded, from
            either table, unless they are also the job's `time`, `group`, `weight` or `exposure`.

        Returns
        -------
        JobRecord
            The job, with its `version` and with `notes` on what was skipped, merged or left out.

        Raises
        ------
        JobFailedError
            If the job was waited for, and failed or was cancelled.

        Examples
        --------
        >>> client.train("penguins.csv", "island", "islands", algorithm="cart", ignore=["sex"]).version
        1
        """
        options |= {"algorithm": algorithm, "parameters": parameters or {}}
        target_name = target if isinstance(target, str) else VALUES_TARGET
        spec = JobSpec.checked(model=check_name(name), dataset="", target=target_name, **options)
        if spec.algorithm not in catalogue.ALGORITHMS:
            raise InputError(unknown_name("algorithm", spec.algorithm, catalogue.ALGORITHMS))
        data = read_training_data(spec, rows, target, validation, reading, validation_query)
        return self._run_job(data, target_name, name, options, wait, on_upload, on_progress)

    def retrain(
        self,
        /,
        name: str,
        rows: Any,
        *,
        target: Any = None,
        validation: Any = None,
        reading: Reading | None = None,
        wait: bool = True,
        on_upload: OnUpload | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> JobRecord:
        """Repeat the live version's job on new rows, and compare the two on rows that neither was fitted on.

        Parameters
        ----------
        name : str
            The model.
        rows : path, data frame, dict of columns, list of dict, array or sparse matrix
            As in `train`. They may include the live version's training rows. Only its columns are uploaded.
        target : str or sequence, optional
            The column to predict if it has another name now, or the values themselves.
        validation : optional
            As in `train`.
        reading : Reading, optional
            How to read files that do not speak for themselves.
        wait : bool, default True
            If false, return as soon as the job is queued.
        on_upload : callable, optional
            As in `train`.
        on_progress : callable, optional
            As in `train`.
        **options
            Job options in place of the live version's. With `promote=True` the new version goes live, but only if it
            is not worse beyond noise.

        Returns
        -------
        JobRecord
            The job, with its `version`, whether that is `live`, and the `comparison` with its `verdict` and `reason`.

        Raises
        ------
        JobFailedError
            If the job was waited for, and failed or was cancelled.

        Examples
        --------
        >>> client.retrain("penguins", "penguins.csv").comparison.metric
        'log_loss'
        """
        if target is not None:
            options["target"] = target if isinstance(target, str) else VALUES_TARGET
        given = options | ({} if validation is None else {"validation": ""})
        checked = JobSpec.checked(**{"model": name, "dataset": "", "target": ""} | given)
        try:
            request = RetrainingRequest(model=name, options_json=json.dumps(checked.model_dump(include=set(given))))
        except TypeError as error:
            raise InputError(f"a job takes only values that JSON can hold: {error}") from None
        plan = RetrainingPlan(**self._call("PlanRetraining", request))
        spec = plan.spec
        data = read_training_data(
            spec, rows, spec.target if target is None else target, validation, reading, None, plan.columns
        )
        options = spec.model_dump(exclude={"model", "dataset", "target", "validation"})
        data = data._replace(notes=[*plan.notes, *data.notes])
        return self._run_job(data, spec.target, name, options, wait, on_upload, on_progress)

    def evaluate(
        self, model: str, rows: Any, *, target: Any = None, by: str | None = None, reading: Reading | None = None
    ) -> Evaluation:
        """Score a version on labelled rows, and keep the result with it.

        A version that has no reference for drift gains one from these rows. An imported one also gains its target,
        scores and a report.

        Parameters
        ----------
        model : str
            NAME, NAME@VERSION or NAME@ALIAS.
        rows : path, data frame, dict of columns, list of dict, array or sparse matrix
            As in `train`. Only the columns that the evaluation needs are uploaded.
        target : str or sequence, optional
            The column of true answers, or the values themselves. If not given, the version's own target or, for an
            imported version, the only column that is not an input.
        by : str, optional
            A column, for each of whose values there are scores too. Many numbers go by fifths, and dates by period.
        reading : Reading, optional
            How to read a file that does not speak for itself.

        Returns
        -------
        Evaluation
            The `scores`, each with a `value` between `low` and `high` at 95% confidence, the `segments`, whether the
            rows are the training data, and `notes`.

        Examples
        --------
        >>> found = client.evaluate("penguins", "penguins.csv", by="island")
        >>> found.is_training_data, [segment.label for segment in found.segments]
        (True, ['Biscoe', 'Dream', 'Torgersen'])
        """
        record = self.describe(model)
        reference = f"{record.model}@{record.version}"
        notes: list[str] = []
        if isinstance(target := record.target if target is None else target, str) and not target:
            if not (target := only_other_column(record, rows, reading)):
                raise InputError(f"{reference} does not know its target: name the column with --target")
            notes.append(f"the target is taken to be {target!r}, the only column that is not an input")
        batches = [batch for batch in evaluation_rows(record, rows, target, by, reading, notes) if len(batch)]
        dataset = self._connection.upload(
            "Upload", lambda: (group for batch in batches for _, group in row_groups(batch, part_bytes(batch)))
        ).dataset
        request = EvaluateRequest(model=reference, dataset=dataset, by=by)
        request.target = target if isinstance(target, str) else VALUES_TARGET
        request.source = source_name(rows).encode(errors="replace").decode() if names_files(rows) else ""
        found = Evaluation(**self._call("Evaluate", request))
        return found.model_copy(update={"notes": [*notes, *found.notes]})

    def upload(
        self,
        rows: Any,
        *,
        ignore: Sequence[str] = (),
        as_written: Sequence[str] = (),
        reading: Reading | None = None,
        on_upload: OnUpload | None = None,
    ) -> DatasetRecord:
        """Store a table, for any number of jobs to use through `submit`.

        Parameters
        ----------
        rows : path, data frame, dict of columns, list of dict, array or sparse matrix
            The rows, with their target.
        ignore : list of str, optional
            Columns that must not leave this machine.
        as_written : list of str, optional
            Columns of a file to keep as text, so that 1.1 is not 1.10: a job's `group` and `categorical` columns.
        reading : Reading, optional
            How to read a file that does not speak for itself.
        on_upload : callable, optional
            Called with the rows that have been sent, and the rows in all.

        Returns
        -------
        DatasetRecord
            Its id as `dataset`, and its `rows` and `columns`.

        Examples
        --------
        >>> table = client.upload("penguins.csv", ignore=["island"])
        >>> table.rows, "island" in table.columns
        (344, False)
        """
        ignore = name_list(ignore)
        return self._upload(RowSource(rows, reading, [*name_list(as_written), *ignore]).without(ignore), on_upload)

    def _upload(self, table: Rows, on_upload: OnUpload | None) -> DatasetRecord:
        def groups() -> Iterator[bytes]:
            sent = 0
            for n_rows, group in row_groups(table, part_bytes(table)):
                yield group
                sent += n_rows
                if on_upload:
                    on_upload(sent, len(table))

        return DatasetRecord(**record_fields(self._connection.upload("Upload", groups)))

    def _run_job(
        self,
        data: TrainingData,
        target: str,
        name: str,
        options: dict[str, Any],
        wait: bool,
        on_upload: OnUpload | None,
        on_progress: OnProgress | None,
    ) -> JobRecord:
        if data.validation is not None:
            options["validation"] = self._upload(data.validation, on_upload).dataset
        job = self.submit(self._upload(data.rows, on_upload).dataset, target, name, **options | data.column_options)
        if wait and (job := self.wait(job.job, on_progress=on_progress)).state != "succeeded":
            raise JobFailedError(job)
        return job.model_copy(update={"notes": [*data.notes, *job.notes]})
