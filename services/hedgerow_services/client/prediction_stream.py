"""A stream of predictions, apart from how its messages travel. Both clients drive this one class."""

from collections import deque
from collections.abc import Callable
from typing import Any

from hedgerow_services.client.channel import error_for
from hedgerow_services.client.exchange import empty_request, single_request
from hedgerow_services.client.prediction import Extras, Prediction, read_prediction
from hedgerow_services.client.timing import Watchdog
from hedgerow_services.errors import HedgerowError, InputError
from hedgerow_services.messages import Signature
from hedgerow_services.v1.prediction_pb2 import PredictResponse


class PredictionStream:
    """Makes one request of each row or batch, and one result of each response."""

    def __init__(
        self, model: str, key: str, extras: Extras, timeout: float, get_signature: Callable[..., Signature]
    ) -> None:
        self._model, self._key, self._extras, self._get_signature = model, key, extras, get_signature
        self._placeholder = empty_request(model, extras, 0, key).SerializeToString()
        self._unanswered: deque[HedgerowError | None] = deque()  # for each request, why its rows could not be sent
        self.watchdog = Watchdog(timeout, lambda: bool(self._unanswered))

    def request(self, rows: Any) -> bytes | None:
        """The request for some rows, or None if they need `matched_request`."""
        try:
            return self._sent(single_request(self._model, rows, self._extras, key=self._key), None)
        except InputError:
            return None

    def matched_request(self, rows: Any) -> bytes:
        """Ask the server for the model's columns, and send only those. This blocks.

        Rows that still cannot be sent keep their place in the stream as a request without rows.
        """
        try:
            signature = self._get_signature(self._model, key=self._key)
            return self._sent(single_request(self._model, rows, self._extras, signature, self._key), None)
        except HedgerowError as error:
            return self._sent(self._placeholder, error)

    def result(self, response: PredictResponse) -> Prediction | HedgerowError:
        if (own_error := self._unanswered.popleft()) is not None:
            return own_error
        if response.HasField("error"):
            return error_for(response.error.code, response.error.message)
        return read_prediction([response])

    def _sent(self, request: bytes, error: HedgerowError | None) -> bytes:
        if not self._unanswered:
            self.watchdog.restart()
        self._unanswered.append(error)
        return request
