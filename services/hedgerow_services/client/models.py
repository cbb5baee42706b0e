"""A client's calls on stored models: their versions, aliases and files."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hedgerow.interop.formats import file_format
from hedgerow_services.client.base import BaseClient, name_list
from hedgerow_services.client.channel import PART_BYTES
from hedgerow_services.errors import InputError
from hedgerow_services.messages import Signature, record_fields
from hedgerow_services.store.names import LIVE, check_alias, check_name
from hedgerow_services.store.records import AliasChange, ModelRecord, Pruning, VersionRecord
from hedgerow_services.v1 import models_pb2
from hedgerow_services.v1.prediction_pb2 import ModelRequest


class ModelCalls(BaseClient):
    def signature(self, model: str, *, key: str = "") -> Signature:
        """Tell what a version takes and returns. A predict-only token is enough.

        Parameters
        ----------
        model : str
            NAME, NAME@VERSION or NAME@ALIAS.
        key : str, optional
            Describe the version that would answer calls with this key, which may be a canary.

        Returns
        -------
        Signature
            Its `version`, `task`, `columns`, `classes`, and the `extras` that it can answer.

        Examples
        --------
        >>> client.signature("penguins").classes
        ['Adelie', 'Chinstrap', 'Gentoo']
        """
        return Signature(**self._call("GetSignature", ModelRequest(model=model, key=key)))

    def models(self) -> list[ModelRecord]:
        """List the stored models.

        Returns
        -------
        list of ModelRecord
            Each with its `versions`, `aliases`, `trials` (canaries and shadows) and `size_bytes`, and
            the `refusals` of servers to load a version.

        Examples
        --------
        >>> "penguins" in [each.model for each in client.models()]
        True
        """
        return [ModelRecord(**model) for model in self._call("ListModels", models_pb2.ListModelsRequest())["models"]]

    def describe(self, model: str) -> VersionRecord:
        """Tell how a version was trained.

        Parameters
        ----------
        model : str
            NAME, NAME@VERSION or NAME@ALIAS.

        Returns
        -------
        VersionRecord
            Its `columns`, `classes`, `parameters`, `scores`, `baseline` and `notes`.

        Examples
        --------
        >>> client.describe("penguins@1").target
        'species'
        """
        return VersionRecord(**self._call("GetVersion", ModelRequest(model=model)))

    def history(self, name: str) -> list[AliasChange]:
        """List the changes of a model's aliases.

        Parameters
        ----------
        name : str
            The model.

        Returns
        -------
        list of AliasChange
            Oldest first.

        Examples
        --------
        >>> client.history("penguins")[0].version
        1
        """
        return [AliasChange(**change) for change in self._call("GetHistory", ModelRequest(model=name))["changes"]]

    def promote(
        self,
        name: str,
        version: int | str,
        *,
        alias: str = LIVE,
        force: bool = False,
        share: float | None = None,
        shadow: bool = False,
        reason: str = "",
    ) -> AliasChange:
        """Point an alias at a version, or try the version on the alias's calls.

        Parameters
        ----------
        name : str
            The model.
        version : int or str
            A version's number, or another alias.
        alias : str, default "live"
            The alias to move or to make.
        force : bool, default False
            Accept a change of columns, classes or positive class, which otherwise raises `ConflictError`.
        share : float, optional
            Leave the alias where it is, and give the version this share of its calls, as a canary.
        shadow : bool, default False
            Leave the alias where it is, and have the version answer its calls in the background: see `traffic`.
        reason : str, optional
            Why, for the history.

        Returns
        -------
        AliasChange
            With the new `version` and the `previous` one.

        Examples
        --------
        >>> client.promote("penguins", 2).version
        2
        """
        options = {"force": force, "share": share, "shadow": shadow, "reason": reason}
        return self._change("Promote", models_pb2.PromoteRequest, f"{check_name(name)}@{version}", alias, **options)

    def rollback(self, name: str, *, alias: str = LIVE, reason: str = "") -> AliasChange:
        """End an alias's canary or shadow, or else point it back at the version that it had before.

        Parameters
        ----------
        name : str
            The model.
        alias : str, default "live"
            The alias to move.
        reason : str, optional
            Why, for the history.

        Returns
        -------
        AliasChange
            With the restored `version` and the `previous` one.

        Examples
        --------
        >>> client.rollback("penguins").version
        1
        """
        return self._change("Rollback", models_pb2.AliasRequest, name, alias, reason=reason)

    def remove_alias(self, name: str, alias: str) -> AliasChange:
        """Remove an alias. Its version stays.

        Parameters
        ----------
        name : str
            The model.
        alias : str
            The alias to remove.

        Returns
        -------
        AliasChange
            With the version that it pointed to as `previous`.

        Examples
        --------
        >>> change = client.promote("penguins", 2, alias="canary")
        >>> client.remove_alias("penguins", "canary").previous
        2
        """
        return self._change("RemoveAlias", models_pb2.AliasRequest, name, alias)

    def delete(self, name: str, version: int | None = None, *, force: bool = False) -> None:
        """Delete a version that no alias points to, or a whole model.

        Parameters
        ----------
        name : str
            The model.
        version : int, optional
            The version to delete; all of them if not given.
        force : bool, default False
            Delete a whole model even though it has aliases.

        Examples
        --------
        >>> client.delete("penguins", 2)
        """
        if version is not None and not 0 < version < 2**32:
            raise InputError("versions count from 1")
        self._call("Delete", models_pb2.DeleteRequest(model=name, version=version, force=force))

    def export(self, model: str) -> bytes:
        """Download a version.

        Parameters
        ----------
        model : str
            NAME, NAME@VERSION or NAME@ALIAS.

        Returns
        -------
        bytes
            The content of a Hedgerow model file, which `hedgerow.load` and `import_model` read.

        Examples
        --------
        >>> content = client.export("penguins")
        """
        return self._connection.download("Export", ModelRequest(model=model))

    def import_model(self, name: str, source: Any, *, classes: Sequence[Any] | None = None) -> VersionRecord:
        """Add a model that was fitted elsewhere as the next version of a name.

        Parameters
        ----------
        name : str
            The model to add a version to.
        source : estimator, path or bytes
            A fitted estimator, a model file, or the content of one: Hedgerow's own, or any that `hedgerow.from_model`
            takes. It is converted here, so the server needs no other library.
        classes : sequence, optional
            For another library's classifier that knows its classes only by number, their labels in that order.

        Returns
        -------
        VersionRecord
            The new version. It is live only if the name had no live version.

        Examples
        --------
        >>> client.import_model("penguins-copy", client.export("penguins")).version
        1
        """
        if isinstance(source, str | os.PathLike):
            source = Path(source).read_bytes()
        if not (isinstance(source, bytes) and file_format(source) == "hedgerow" and classes is None):
            from hedgerow.interop.importing import from_model
            from hedgerow.model_file import dumps

            source = dumps(from_model(source, classes=classes))

        def chunks() -> Iterator[models_pb2.ImportRequest]:
            for start in range(0, len(source) or 1, PART_BYTES):
                yield models_pb2.ImportRequest(model=name, data=source[start : start + PART_BYTES])

        return VersionRecord(**record_fields(self._connection.upload("Import", chunks)))

    def report(self, model: str) -> Any:
        """Download the data that a version's report is drawn from.

        Parameters
        ----------
        model : str
            NAME, NAME@VERSION or NAME@ALIAS.

        Returns
        -------
        dict or None
            None for an imported model.

        Examples
        --------
        >>> data = client.report("penguins")
        """
        return json.loads(self._connection.download("GetReport", ModelRequest(model=model)))

    def annotate(
        self, model: str, *, note: str | None = None, add_tags: Sequence[str] = (), remove_tags: Sequence[str] = ()
    ) -> VersionRecord:
        """Give a version a note and tags.

        Parameters
        ----------
        model : str
            NAME, NAME@VERSION or NAME@ALIAS.
        note : str, optional
            Replaces its note. An empty one removes it.
        add_tags, remove_tags : list of str, optional
            Short texts, such as "approved" or "team=risk".

        Returns
        -------
        VersionRecord
            The version, with its `note` and `tags`.

        Examples
        --------
        >>> client.annotate("penguins@1", note="The first survey", add_tags=["approved"]).tags
        ['approved']
        """
        added, removed = name_list(add_tags), name_list(remove_tags)
        request = models_pb2.AnnotateRequest(model=model, note=note, add_tags=added, remove_tags=removed)
        return VersionRecord(**self._call("Annotate", request))

    def prune(self, name: str, keep: int, *, dry_run: bool = False) -> Pruning:
        """Delete old versions, but none that an alias, a canary, a shadow or the next rollback needs.

        Parameters
        ----------
        name : str
            The model.
        keep : int
            How many of the newest versions to keep besides those.
        dry_run : bool, default False
            Only say what would be deleted.

        Returns
        -------
        Pruning
            The versions that are `deleted`, the `freed_bytes`, and those that are `kept`, each with the reason.

        Examples
        --------
        >>> client.prune("penguins", keep=5).deleted
        []
        """
        if not 0 <= keep < 2**32:
            raise InputError("the number of versions to keep cannot be negative")
        return Pruning(**self._call("Prune", models_pb2.PruneRequest(model=name, keep=keep, dry_run=dry_run)))

    def _change(self, method: str, request_type: type, model: str, alias: str, **fields: Any) -> AliasChange:
        """The alias is checked here, since the server takes an empty one for `live`."""
        return AliasChange(**self._call(method, request_type(model=model, alias=check_alias(alias), **fields)))
