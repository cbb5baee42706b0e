"""Commands that keep a model's versions in order."""

from collections.abc import Sequence

from hedgerow.errors import InputError
from hedgerow_services.cli.aliases import announce_change
from hedgerow_services.cli.clients import manage
from hedgerow_services.cli.display import conclude, table
from hedgerow_services.cli.shared_options import AsJson
from hedgerow_services.sizes import size_in_words


def annotate(
    model: str,
    /,
    *,
    note: str | None = None,
    tag: Sequence[str] = (),
    untag: Sequence[str] = (),
    as_json: AsJson = False,
) -> None:
    """Give a version a note and tags, which `hedgerow show` prints.

    Parameters
    ----------
    model
        NAME, NAME@VERSION or NAME@ALIAS.
    note
        Replaces its note. An empty one removes it.
    tag
        A tag to add, such as approved or team=risk.
    untag
        A tag to remove.
    """
    with manage() as client:
        record = client.annotate(model, note=note, add_tags=tag, remove_tags=untag)
    lines = [f"{record.model}@{record.version}", f"Note: {record.note}", f"Tags: {', '.join(record.tags)}"]
    conclude(as_json, record.model_dump(include={"model", "version", "note", "tags"}), *lines)


def prune(name: str, /, *, keep: int, dry_run: bool = False, as_json: AsJson = False) -> None:
    """Delete old versions, but none that an alias, a canary, a shadow or the next rollback needs.

    Parameters
    ----------
    name
        The model.
    keep
        How many of the newest versions to keep besides those.
    dry_run
        Only say what would be deleted.
    """
    with manage() as client:
        found = client.prune(name, keep, dry_run=dry_run)
    deleted = ", ".join(map(str, found.deleted))
    verdict = f"{'Would delete' if dry_run else 'Deleted'} {name} {deleted} ({size_in_words(found.freed_bytes)})."
    lines = [verdict if deleted else "Nothing to delete.", "", *table(["kept", "because"], found.kept.items())]
    conclude(as_json, found, *lines)


def delete(
    model: str, version: int | None = None, /, *, alias: str | None = None, force: bool = False, as_json: AsJson = False
) -> None:
    """Delete a version that no alias points to, an alias, or a whole model.

    Parameters
    ----------
    model
        NAME, or NAME@VERSION.
    alias
        Remove only this alias.
    force
        Delete a whole model even though it has aliases.
    """
    name, at, number = model.partition("@")
    if at and not number.isdecimal():
        raise InputError(f"name the version to delete by its number; `delete {name} --alias {number}` removes an alias")
    if bool(at) + (version is not None) + (alias is not None) > 1:
        raise InputError("name one version or one alias to delete")
    version = int(number) if at else version
    with manage() as client:
        if alias is not None:
            announce_change(name, client.remove_alias(name, alias), as_json)
            return
        client.delete(name, version, force=force)
    deleted = name if version is None else f"{name}@{version}"
    conclude(as_json, {"model": name, "version": version, "deleted": True}, f"Deleted {deleted}.")
