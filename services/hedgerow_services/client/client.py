"""The blocking client."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any, Unpack

from hedgerow_services.client.base import name_list
from hedgerow_services.client.connection import run_blocking
from hedgerow_services.client.exchange import batch_key, empty_request, exchange
from hedgerow_services.client.prediction import Extras, Prediction
from hedgerow_services.client.prediction_stream import PredictionStream
from hedgerow_services.client.uploads import UploadCalls
from hedgerow_services.errors import HedgerowError
from hedgerow_services.files.options import OnError, OutputFormat, Reading
from hedgerow_services.files.sources.names import Paths
from hedgerow_services.store.names import check_name

if TYPE_CHECKING:
    from hedgerow_services.client.file_prediction import FilePrediction


class Client(UploadCalls):
    """A connection to a Hedgerow server, safe to share between threads. Every failure is a `HedgerowError`.

    Parameters
    ----------
    address : str, optional
        HOST:PORT. If not given, HEDGEROW_ADDRESS, or else 127.0.0.1:50051.
    token : str, optional
        If not given, HEDGEROW_TOKEN, or the content of HEDGEROW_TOKEN_FILE.
    tls : bool, optional
        Use TLS, trusting the usual authorities. If not given, HEDGEROW_TLS.
    tls_ca : path, optional
        Use TLS, trusting this PEM file. If not given, HEDGEROW_TLS_CA.
    timeout : float, default 120
        The most seconds to wait for the server: for the answer to a request, or for the next part of an upload, a
        download or a stream of predictions.

    Examples
    --------
    >>> with Client() as other:
    ...     other.is_ready()
    True
    """

    def predict(
        self,
        model: str,
        rows: Any,
        *,
        key: str = "",
        timeout: float | None = None,
        first_row: int = 0,
        reading: Reading | None = None,
        **extras: Unpack[Extras],
    ) -> Prediction:
        """Answer one row or any number of them, all by the same version.

        Parameters
        ----------
        model : str
            NAME, NAME@VERSION or NAME@ALIAS.
        rows : dict, list of dict, data frame, array, sparse matrix or path
            Named columns are matched by name, and others by position. A path is anything that `train` takes as one.
        key : str, optional
            While the alias has a canary, calls with one key, such as a customer's id, all get one version.
        timeout : float, optional
            Seconds for all the parts of a large batch together. Without it, each part has the client's timeout.
        first_row : int, default 0
            How many rows of a larger table precede these, so that an error names the right one.
        reading : Reading, optional
            How to read a file that does not speak for itself.
        **extras
            What else to return: `decision_function=True`, `paths=True`, `contributions=True`, `quantiles=True`,
            or an `interval` of some coverage, such as 0.9.

        Returns
        -------
        Prediction
            The `predictions`, `probabilities` and extras in the order of the rows, with `notes` on unseen
            categories and on columns that look emptied or rescaled.

        Examples
        --------
        >>> answer = client.predict("penguins", "penguins.csv")
        >>> answer.predictions[0], answer.probabilities.shape, answer.notes
        ('Adelie', (344, 3), [])
        """
        request = empty_request(model, extras, first_row, key)
        return run_blocking(exchange(self._connection, request, rows, timeout, reading))

    def predict_stream(
        self, model: str, batches: Iterable[Any], *, key: str = "", **extras: Unpack[Extras]
    ) -> Iterator[Prediction | HedgerowError]:
        """Answer rows or small batches over one stream, sending each without waiting for the last one's answer.

        Parameters
        ----------
        model : str
            NAME, NAME@VERSION or NAME@ALIAS.
        batches : iterable
            Rows or batches as `predict` takes them, but not files. `AsyncClient` takes an asynchronous iterable.
        key : str, optional
            As in `predict`.
        **extras
            As in `predict`.

        Yields
        ------
        Prediction or HedgerowError
            For each in order, its answer or its own error. A failure of the whole stream is raised, such as
            `DeadlineError` when an answer takes longer than the client's timeout.

        Examples
        --------
        >>> [type(result).__name__ for result in client.predict_stream("penguins", [{"island": "Dream"}])]
        ['InputError']
        """
        stream = PredictionStream(model, key, extras, self._connection.timeout, self.signature)
        requests = (stream.request(rows) or stream.matched_request(rows) for rows in batches)
        for response in self._connection.responses("PredictStream", requests, stream.watchdog):
            yield stream.result(response)

    def predict_file(
        self,
        model: str,
        file: Paths,
        output: str | os.PathLike[str] | IO[bytes],
        *,
        key: str = "",
        output_format: OutputFormat | None = None,
        keep: Sequence[str] = (),
        on_error: OnError = "stop",
        with_version: bool = False,
        reading: Reading | None = None,
        **extras: Unpack[Extras],
    ) -> "FilePrediction":
        """Answer a file of any size into another, holding one block of rows at a time.

        Parameters
        ----------
        model : str
            NAME, NAME@VERSION or NAME@ALIAS. The version is fixed at the start.
        file : path, address or list of them
            The rows, from wherever `train` reads them; "-" for standard input.
        output : path or binary file
            Where to write a row of answers for each row. A path is replaced only once the answers are whole,
            and is refused if `file` includes it.
        key : str, optional
            As in `predict`. Without it, a canary gets its share of whole files.
        output_format : {"csv", "jsonl", "json", "parquet"}, optional
            If not given, it follows the name of `output`, or is "csv".
        keep : list of str, optional
            Columns to copy into the output as they are written, such as identifiers.
        on_error : {"stop", "keep"}, default "stop"
            With "keep", a row that cannot be answered does not fail the call, and has its reason in a column `error`.
        with_version : bool, default False
            Add the column `version`, which holds the version that answered.
        reading : Reading, optional
            How to read a file that does not speak for itself.
        **extras
            As in `predict`.

        Returns
        -------
        FilePrediction
            The `model` and `version` that answered, the number of `rows`, how many are `errors`, and the `notes`.

        Examples
        --------
        >>> client.predict_file("penguins", "penguins.csv", "answers.parquet", keep=["island"]).rows
        344
        """
        from hedgerow_services.client.file_prediction import FilePredictor

        return FilePredictor(self, model, file, key or batch_key()).write(
            output, output_format, name_list(keep), reading, on_error, with_version, extras
        )

    def compare(
        self,
        name: str,
        first: int | str,
        second: int | str,
        file: Paths,
        *,
        reading: Reading | None = None,
    ) -> dict[str, Any]:
        """Tell how two versions' answers to a file differ, and score both if the file has the target.

        The rows count neither as traffic nor toward drift.

        Parameters
        ----------
        name : str
            The model.
        first, second : int or str
            Each a version's number or an alias.
        file : path, address or list of them
            The rows, from wherever `train` reads them; "-" for standard input.
        reading : Reading, optional
            How to read a file that does not speak for itself.

        Returns
        -------
        dict
            What `hedgerow compare --json` prints: the number of `rows`, how many `changed`, `examples` of them, a
            pair of `scores` for each metric, the `positive_class` of those scores, and `notes`.

        Examples
        --------
        >>> found = client.compare("penguins", 1, 2, "penguins.csv")
        >>> found["rows"], len(found["scores"]["accuracy"])
        (344, 2)
        """
        from hedgerow_services.client.comparison import compare_versions

        references = f"{check_name(name)}@{first}", f"{name}@{second}"
        return compare_versions(self, self._connection, references, file, reading)
