"""The blocking client."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, TypeAlias, Unpack

import grpc

from hedgerow_services.client.channel import Deadline
from hedgerow_services.client.inputs import training_rows, with_target
from hedgerow_services.client.manager import JobFailedError, Manager, OnProgress
from hedgerow_services.client.prediction import (
    PARTS_IN_FLIGHT,
    Extras,
    Prediction,
    exchange,
    part_bytes,
    single_request,
    stream_result,
)
from hedgerow_services.errors import HedgerowError, InputError
from hedgerow_services.messages import record_fields
from hedgerow_services.store.records import DatasetRecord, JobRecord, JobSpec
from hedgerow_services.wire import row_groups

OnUpload: TypeAlias = Callable[[int, int], None]
"""Called with the rows sent so far, and the rows in all."""

_TARGET_NAME = "target"


class Client(Manager):
    """A connection to a Hedgerow server, safe to share between threads.

    What is not given comes from HEDGEROW_ADDRESS, HEDGEROW_TOKEN, HEDGEROW_TLS and HEDGEROW_TLS_CA. `timeout` is the
    deadline of each request in seconds. A `model` is NAME, NAME@VERSION or NAME@ALIAS. Every failure is a
    `HedgerowError`.
    """

    def predict(
        self, model: str, rows: Any, *, timeout: float | None = None, first_row: int = 0, **extras: Unpack[Extras]
    ) -> Prediction:
        """Answer a dictionary, a list of them, a data frame, an array, a sparse matrix or a file.

        `timeout` covers all the parts of a large batch. `first_row` says how many rows of a larger table precede
        these, so that an error names the right one.
        """
        deadline = Deadline(timeout, self.timeout)
        steps = exchange(model, rows, extras, first_row)
        try:
            calls = next(steps)
            while True:
                try:
                    responses = self._call_each(*calls, deadline)
                except grpc.RpcError as failure:
                    calls = steps.throw(self.target.error(failure))
                else:
                    calls = steps.send(responses)
        except StopIteration as finished:
            prediction: Prediction = finished.value
            return prediction

    def predict_stream(
        self, model: str, batches: Iterable[Any], **extras: Unpack[Extras]
    ) -> Iterator[Prediction | HedgerowError]:
        """For each row or small batch, in order, its answer or its own error, over one pipelined stream."""
        with self._stream("PredictStream", (single_request(model, rows, extras) for rows in batches)) as responses:
            yield from map(stream_result, responses)

    def train(
        self,
        /,
        rows: Any,
        target: Any,
        name: str,
        *,
        algorithm: str = "forest",
        parameters: Mapping[str, Any] | None = None,
        validation: Any = None,
        wait: bool = True,
        on_upload: OnUpload | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> JobRecord:
        """Upload rows, queue a job on them, and wait for its success. `options` are those of `JobSpec`.

        `target` is a column's name, or the values themselves; `validation` is then rows, or (rows, values).
        """
        by_name = isinstance(target, str)
        target_name = target if by_name else _TARGET_NAME
        options |= {"algorithm": algorithm, "parameters": parameters or {}}
        spec = JobSpec.checked(model=name, dataset="", target=target_name, **options)
        file_notes: list[str] = []

        def upload(source: Any, values: Any) -> str:
            table, notes = training_rows(source, [*spec.categorical, *spec.ignore])
            file_notes.extend(notes)
            table = table if by_name else with_target(table, target_name, values)
            return self.upload(table, on_upload=on_upload).dataset

        if validation is not None:
            if not (by_name or (isinstance(validation, tuple) and len(validation) == 2)):
                raise InputError("with the target given as values, validation must be (rows, values)")
            options["validation"] = upload(validation, None) if by_name else upload(*validation)
        job = self.submit(upload(rows, target), target_name, name, **options)
        if wait and (job := self.wait(job.job, on_progress=on_progress)).state != "succeeded":
            raise JobFailedError(job)
        return job.model_copy(update={"notes": [*file_notes, *job.notes]})

    def upload(self, rows: Any, *, on_upload: OnUpload | None = None) -> DatasetRecord:
        """Store a table, for any number of jobs to use."""
        table, _ = training_rows(rows)

        def groups() -> Iterator[Any]:
            sent = 0
            for n_rows, group in row_groups(table, part_bytes(table)):
                yield group
                sent += n_rows
                if on_upload:
                    on_upload(sent, len(table))

        with self._stream("Upload", groups()) as dataset:
            return DatasetRecord(**record_fields(dataset))

    def _call_each(self, method: str, requests: Iterable[Any], deadline: Deadline) -> list[Any]:
        """The responses in order, with a few requests in flight so that sending and computing overlap."""
        call, metadata = self._methods[method], self.target.metadata
        requests = iter(requests)
        if len(first := list(islice(requests, 2))) == 1:  # a future would cost gRPC a thread
            return [call(first[0], timeout=deadline.remaining(), metadata=metadata)]
        responses = []
        pending: deque[Any] = deque()
        try:
            for request in chain(first, requests):
                if len(pending) == PARTS_IN_FLIGHT:
                    responses.append(pending.popleft().result())
                pending.append(call.future(request, timeout=deadline.remaining(), metadata=metadata))
            return responses + [future.result() for future in pending]
        finally:
            for future in pending:
                future.cancel()
