"""A client's calls on how a model has done since its launch."""

from contextlib import suppress
from datetime import datetime

from hedgerow_services.client.base import BaseClient
from hedgerow_services.store.monitoring_records import Drift, Evaluation, ModelTraffic
from hedgerow_services.v1.monitoring_pb2 import PeriodRequest
from hedgerow_services.v1.prediction_pb2 import ModelRequest


class MonitoringCalls(BaseClient):
    def evaluations(self, model: str) -> list[Evaluation]:
        """List the results of `evaluate` that are kept with a version.

        Parameters
        ----------
        model : str
            NAME, NAME@VERSION or NAME@ALIAS.

        Returns
        -------
        list of Evaluation
            The last hundred, oldest first.

        Examples
        --------
        >>> metrics = [each.metric for each in client.evaluations("penguins")]
        """
        return [Evaluation(**each) for each in self._call("GetEvaluations", ModelRequest(model=model))["evaluations"]]

    def drift(self, model: str, *, since: str | None = None) -> Drift:
        """Tell which columns have moved, gained gaps or gained unseen categories, in the rows of all servers.

        Parameters
        ----------
        model : str
            NAME, NAME@VERSION or NAME@ALIAS.
        since : str, optional
            A span back from now such as "6h" or "7d", or an ISO time; "24h" if not given. Whole hours are counted.

        Returns
        -------
        Drift
            The names of the `drifted` columns, the greatest effect first; all the `columns`, with their training and
            recent distributions; and for a calibrated classifier, `estimated_scores`.

        Examples
        --------
        >>> client.drift("penguins", since="6h").drifted
        []
        """
        return Drift(**self._call("GetDrift", _period(model, since)))

    def traffic(self, model: str, *, since: str | None = None) -> ModelTraffic:
        """Tell each version's calls, errors and latency on all servers, and how a shadow's answers compare.

        Parameters
        ----------
        model : str
            NAME for every version, or NAME@VERSION or NAME@ALIAS for one.
        since : str, optional
            A span back from now such as "6h" or "7d", or an ISO time; "24h" if not given. Whole hours are counted.

        Returns
        -------
        ModelTraffic
            The totals of its `versions`, and the same by `hours`.

        Examples
        --------
        >>> calls = {each.version: each.calls for each in client.traffic("penguins", since="7d").versions}
        """
        return ModelTraffic(**self._call("GetTraffic", _period(model, since)))


def _period(model: str, since: str | None) -> PeriodRequest:
    """A time without a zone is given this machine's, since the server would take it for one in its own."""
    with suppress(ValueError, OverflowError):
        since = since and datetime.fromisoformat(since.strip()).astimezone().isoformat()
    return PeriodRequest(model=model, since=since)
