"""Model versions, which never change, and the aliases that point at them."""

import hashlib
import heapq
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from hedgerow.errors import unknown_name
from hedgerow_services.errors import ConflictError, InputError, ModelFileError, NotFoundError, UnavailableError
from hedgerow_services.store.blobs import Draft, drafted, read_item
from hedgerow_services.store.compatibility import differences
from hedgerow_services.store.connection import RedisConnection
from hedgerow_services.store.names import LIVE, check_alias, check_name
from hedgerow_services.store.records import AliasChange, ModelRecord, Pruning, VersionRecord

_NOT_STORED = {"model", "version", "created", "beats_baseline", "note", "tags"}
_MOST_TAGS, _LONGEST_TAG, _LONGEST_TEXT = 50, 100, 2000


@dataclass(frozen=True)
class NewVersion:
    """Everything that is stored for a version."""

    record: VersionRecord
    content: bytes  # the model file
    probes: bytes
    report: bytes = b"null"  # JSON
    reference: bytes = b""  # for drift
    row_digest: bytes = b""  # by which its training rows are recognised


class Models:
    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection

    def all(self, *, with_sizes: bool = False) -> list[ModelRecord]:
        found = self._connection.run("list_models", with_sizes=with_sizes)
        return sorted(map(_model_record, found), key=lambda record: record.model)

    def get(self, name: str, *, with_sizes: bool = False) -> ModelRecord:
        found = self._connection.run("get_model", model=check_name(name), with_sizes=with_sizes)
        if not found:
            raise NotFoundError(unknown_name("model", name, (record.model for record in self.all())))
        return _model_record(found)

    def version(self, name: str, version: int | str = LIVE) -> VersionRecord:
        """A version, by its number or through an alias."""
        return self.find(name, version) or self._refuse_missing(name, version)

    def find(self, name: str, version: int | str = LIVE) -> VersionRecord | None:
        found = self._connection.run("get_version", model=check_name(name), version=version)
        if not found:
            return None
        return version_record(name, found)

    def content(self, record: VersionRecord) -> bytes:
        """The version's model file."""
        content = self._read(record, "model")
        if hashlib.sha256(content).hexdigest() != record.checksum:
            raise ModelFileError(f"the stored bytes of {record.model}@{record.version} are damaged")
        return content

    def probes(self, record: VersionRecord) -> bytes:
        """What `probes.check_probes` compares a loaded model with."""
        return self._read(record, "probes")

    def report(self, record: VersionRecord) -> bytes:
        """The JSON that the version's report is drawn from: `null` for an imported model."""
        return self._read(record, "report")

    def reference(self, record: VersionRecord) -> bytes | None:
        return self._read(record, "reference") if record.has_reference else None

    def row_digest(self, record: VersionRecord) -> bytes | None:
        return self._read(record, "rows") if record.has_reference and record.options is not None else None

    def supplement(self, record: VersionRecord, fields: dict[str, Any], **items: bytes) -> bool:
        """Give a version fields and items that it was published without. Only the first supplement is taken."""
        with drafted(self._connection, **items) as draft:
            given = {"model": record.model, "version": record.version, "fields": json.dumps(fields)}
            return bool(self._connection.run("supplement_version", draft=draft.reference, **given))

    def annotate(
        self, name: str, version: int | str, note: str | None, add: Sequence[str] = (), remove: Sequence[str] = ()
    ) -> VersionRecord:
        """Replace a version's note, unless that is None, and add and remove tags."""
        for tag in add:
            if not (0 < len(tag) <= _LONGEST_TAG and tag.isprintable() and tag == tag.strip()):
                raise InputError(f"a tag has 1 to {_LONGEST_TAG} printable characters, with no space at either end")
        number = self.version(name, version).version
        changes = {"note": note and _checked_text(note, "note"), "add": list(add), "remove": list(remove)}
        outcome = self._connection.run("annotate_version", model=name, version=number, most_tags=_MOST_TAGS, **changes)
        if outcome == "too many":
            raise InputError(f"a version takes at most {_MOST_TAGS} tags")
        return self.version(name, number)

    def publish(self, name: str, new: NewVersion, *, live_if_first: bool = True) -> VersionRecord:
        """Add a version that no job made. It never replaces a live one."""
        with self.draft(new) as draft:
            number = self._connection.run(
                "publish",
                model=check_name(name),
                draft=draft.reference,
                record=record_json(new),
                hold_back=not live_if_first,
            )
        if not number:
            raise UnavailableError("storing the model paused for so long that its start expired: try again")
        return self.version(name, number)

    def draft(self, new: NewVersion) -> AbstractContextManager[Draft]:
        known = {item: content for item, content in (("reference", new.reference), ("rows", new.row_digest)) if content}
        return drafted(self._connection, model=new.content, probes=new.probes, report=new.report, **known)

    def promote(
        self, name: str, version: int | str, alias: str = LIVE, *, force: bool = False, reason: str = ""
    ) -> AliasChange:
        """Point an alias at a version. Unless forced, refuse one that would break the alias's present callers."""
        while True:
            old, new = self._compatible_pair(name, version, alias, force)
            if change := self._move(name, alias, "promote", old.version if old else None, new.version, reason):
                return change

    def start_trial(
        self, name: str, version: int | str, alias: str, share: float | None, *, force: bool = False, reason: str = ""
    ) -> AliasChange:
        """Make a version an alias's canary, or without a `share` its shadow, in place of any other."""
        while True:
            old, new = self._compatible_pair(name, version, alias, force)
            if old is None:
                raise ConflictError(
                    f"{name}@{alias} has no version yet to try {name}@{new.version} beside: promote one"
                )
            if old.version == new.version:
                raise ConflictError(f"{name}@{alias} is version {new.version} already: name another to try beside it")
            if share is None and old.task != new.task:
                raise ConflictError(f"a shadow of {old.task} cannot do {new.task}: their answers cannot be compared")
            given = {"previous": old.version, "version": new.version, "share": share, "reason": _reason(reason)}
            if change := self._connection.run("start_trial", model=name, alias=alias, **given):
                return _alias_change(change)

    def end_trial(self, name: str, alias: str, reason: str = "") -> AliasChange | None:
        """None if the alias has neither a canary nor a shadow."""
        given = {"model": check_name(name), "alias": check_alias(alias), "reason": _reason(reason)}
        return _alias_change(change) if (change := self._connection.run("end_trial", **given)) else None

    def promote_if_first(self, name: str, version: int) -> None:
        """Make a version live, unless the model has a live version."""
        self._move(check_name(name), LIVE, "promote", None, version)

    def plan_rollback(self, name: str, alias: str = LIVE) -> tuple[int, int]:
        """The version that an alias points to, and the one that `rollback` would point it at."""
        current = self.version(name, check_alias(alias)).version
        if (earlier := _rollback_target(self.history(name), alias, current, self.get(name).versions)) is None:
            raise ConflictError(f"{name}@{alias} has no earlier version to go back to")
        return current, earlier

    def rollback(self, name: str, alias: str = LIVE, *, only_to: int | None = None, reason: str = "") -> AliasChange:
        """Point an alias at what it pointed to before. Each further call goes one promotion further back."""
        while True:
            current, earlier = self.plan_rollback(name, alias)
            if only_to not in (None, earlier):
                raise ConflictError(f"{name}@{alias} was changed during the rollback, and is now version {current}")
            if change := self._move(name, alias, "rollback", current, earlier, reason):
                return change

    def remove_alias(self, name: str, alias: str) -> AliasChange:
        while True:
            if change := self._move(name, alias, "remove", self.version(name, check_alias(alias)).version, None):
                return change

    def history(self, name: str) -> list[AliasChange]:
        """The last thousand changes of the model's aliases, and as many of its trials, oldest first."""
        changes = [_alias_change(json.loads(line)) for line in self._connection.run("history", model=check_name(name))]
        moves = [change for change in changes if change.is_move]
        trials = [change for change in changes if not change.is_move]
        # Each list keeps its own order, whatever the clock did.
        return list(heapq.merge(trials, moves, key=lambda change: change.time))

    def prune(self, name: str, keep: int, *, dry_run: bool = False) -> Pruning:
        """Delete all but the newest `keep` versions, and those that an alias, a trial or the next rollback needs."""
        while True:
            revision = self._connection.run("get_revision")
            model = self.get(name, with_sizes=True)
            kept = _needed_versions(model, self.history(name), keep)
            deleted = [version for version in model.versions if version not in kept]
            if dry_run or not deleted or self._connection.run("prune", model=name, versions=deleted, revision=revision):
                freed = sum(model.sizes[version] for version in deleted)
                return Pruning(model=name, deleted=deleted, kept=kept, freed_bytes=freed, dry_run=dry_run)

    def delete_version(self, name: str, version: int) -> None:
        outcome = self._connection.run("delete_version", model=check_name(name), version=version)
        if not outcome:
            self._refuse_missing(name, version)
        if outcome is not True:
            raise ConflictError(
                f"{name}@{version} cannot be deleted while the alias {outcome!r} points to it or tries it"
            )

    def delete_model(self, name: str, *, force: bool = False) -> None:
        """Delete every version. A model with an alias is in use, and is refused unless forced."""
        outcome = self._connection.run("delete_model", model=self.get(name).model, force=force)
        if outcome is not True:
            raise ConflictError(
                f"{name} cannot be deleted while the alias {outcome!r} points to one of its versions. "
                "Use --force to remove its aliases too"
            )

    def record_refusal(self, name: str, version: int, reason: str) -> None:
        """Say why a server will not serve a version. That undoes a job's promotion of it, unless one has loaded it."""
        self._connection.run("record_refusal", model=check_name(name), version=version, reason=reason[:500])

    def record_load(self, name: str, version: int, *, withdraws_refusal: bool) -> None:
        """Say that a server has loaded a version, which confirms a job's promotion of it."""
        self._connection.run(
            "record_load", model=check_name(name), version=version, withdraws_refusal=withdraws_refusal
        )

    def _compatible_pair(
        self, name: str, version: int | str, alias: str, force: bool
    ) -> tuple[VersionRecord | None, VersionRecord]:
        """The alias's version, and one that its callers could be handed."""
        new, old = self.version(name, version), self.find(name, check_alias(alias))
        if old and not force and (found := differences(old, new)):
            raise ConflictError(
                f"{name}@{new.version} differs from {name}@{alias} (version {old.version}): "
                f"{'; '.join(found)}. Use --force to promote it anyway"
            )
        return old, new

    def _move(
        self, name: str, alias: str, action: str, old: int | None, new: int | None, reason: str = ""
    ) -> AliasChange | None:
        """Change an alias, unless someone else has just changed it or deleted the version."""
        change = self._connection.run(
            "move_alias", model=name, alias=alias, action=action, previous=old, version=new, reason=_reason(reason)
        )
        return _alias_change(change) if change else None

    def _read(self, record: VersionRecord, item: str) -> bytes:
        found = self._connection.run("get_version", model=record.model, version=record.version, blob_with=item)
        blob = found or self._refuse_missing(record.model, record.version)
        try:
            return read_item(self._connection, blob, item, f"{record.model}@{record.version}")
        except NotFoundError:
            self.version(record.model, record.version)  # raises if it was deleted meanwhile
            raise ModelFileError(f"the stored bytes of {record.model}@{record.version} are incomplete") from None

    def _refuse_missing(self, name: str, version: int | str) -> Any:
        model = self.get(name)
        if version == LIVE:
            latest = model.versions[-1]
            raise NotFoundError(f"model {name!r} has no live version: promote one, or name one such as {name}@{latest}")
        if isinstance(version, str):
            raise NotFoundError(f"model {name!r}: {unknown_name('alias', version, model.aliases)}")
        raise NotFoundError(f"model {name!r} has no version {version}; its latest is {model.versions[-1]}")


def record_json(new: NewVersion) -> str:
    """The record as it is stored. The script keeps the name, the number and the time beside it."""
    measured = {"size_bytes": len(new.content), "checksum": hashlib.sha256(new.content).hexdigest()}
    return new.record.model_copy(update=measured).model_dump_json(exclude=_NOT_STORED)


def version_record(name: str, found: dict[str, Any]) -> VersionRecord:
    """From the fields of a version's hash, and its `version`."""
    given = {"model": name, "version": found["version"], "created": found["created"], "note": found.get("note", "")}
    given["tags"] = sorted(json.loads(found.get("tags", "{}")))
    return VersionRecord.model_validate(json.loads(found["record"]) | json.loads(found.get("supplement", "{}")) | given)


def _checked_text(text: str, what: str) -> str:
    if len(text) > _LONGEST_TEXT:
        raise InputError(f"a {what} has at most {_LONGEST_TEXT:,} characters")
    return text


def _reason(text: str) -> str | None:
    return _checked_text(text, "reason") or None


def _needed_versions(model: ModelRecord, history: list[AliasChange], keep: int) -> dict[int, str]:
    """Each with its weightiest reason."""
    needed = dict.fromkeys(model.versions[::-1][:keep], f"it is among the newest {keep}")
    for alias, current in model.aliases.items():
        if (earlier := _rollback_target(history, alias, current, model.versions)) is not None:
            needed[earlier] = f"{alias} would roll back to it"
    needed |= {trial.version: f"it is {trial} of {trial.alias}" for trial in model.trials}
    needed |= {version: f"{alias} points to it" for alias, version in model.aliases.items()}
    return dict(sorted(needed.items()))


def _rollback_target(history: list[AliasChange], alias: str, current: int, versions: list[int]) -> int | None:
    """The last other version that the alias has held, that no rollback has left behind, and that is still stored."""
    trail: list[int] = []
    for change in history:
        if change.alias != alias or change.version is None:
            continue
        if change.action == "promote":
            trail.append(change.version)
        elif change.action == "rollback":
            while trail and trail[-1] != change.version:
                trail.pop()
    return next((version for version in reversed(trail) if version != current and version in versions), None)


def _model_record(found: dict[str, Any]) -> ModelRecord:
    trials = [{"alias": alias, **trial} for alias, trial in sorted(found["trials"].items())]
    given = {"versions": sorted(found["versions"]), "trials": trials, "size_bytes": sum(found["sizes"].values())}
    return ModelRecord.model_validate(found | given)


def _alias_change(found: dict[str, Any]) -> AliasChange:
    return AliasChange.model_validate({"version": None, "previous": None} | found)
