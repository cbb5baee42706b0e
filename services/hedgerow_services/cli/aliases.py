"""Commands that move a model's aliases, and list those moves."""

from typing import TYPE_CHECKING, Any

from hedgerow_services.cli.clients import manage
from hedgerow_services.cli.display import conclude, moment, note, table
from hedgerow_services.cli.shared_options import AsJson

if TYPE_CHECKING:
    from hedgerow_services.client.manager import Manager
    from hedgerow_services.store.records import AliasChange


def promote(
    name: str,
    version: str,
    /,
    *,
    alias: str = "live",
    force: bool = False,
    share: float | None = None,
    shadow: bool = False,
    reason: str = "",
    as_json: AsJson = False,
) -> None:
    """Point an alias at a version, or try the version on the alias's calls.

    Parameters
    ----------
    force
        Accept a change of columns, classes or positive class.
    share
        Give the version this share of the calls, such as 0.1, as a canary. The alias stays where it is.
    shadow
        Have the version answer the calls in the background, for `hedgerow traffic` to compare. No reply changes.
    reason
        Why, for the history.
    """
    with manage() as client:
        change = promote_with_notes(client, name, version, alias, force, share=share, shadow=shadow, reason=reason)
    announce_change(name, change, as_json)


def promote_with_notes(
    client: "Manager", name: str, version: int | str, alias: str, force: bool, **options: Any
) -> "AliasChange":
    from hedgerow_services.store.compatibility import promotion_notes

    change = client.promote(name, version, alias=alias, force=force, **options)
    previous = None if change.previous is None else client.describe(f"{name}@{change.previous}")
    note(*promotion_notes(previous, client.describe(f"{name}@{change.version}")))
    return change


def rollback(name: str, /, *, alias: str = "live", reason: str = "", as_json: AsJson = False) -> None:
    """End an alias's canary or shadow, or else point it back at the version that it had before."""
    with manage() as client:
        announce_change(name, client.rollback(name, alias=alias, reason=reason), as_json)


def announce_change(name: str, change: "AliasChange", as_json: bool) -> None:
    now = "removed" if change.version is None else f"now version {change.version}"
    before = "" if change.previous is None else f" (it was version {change.previous})"
    alias = f"{name}@{change.alias}"
    line = f"{alias} is {now}{before}."
    if change.action in ("canary", "shadow"):
        calls = "its calls in the background" if change.share is None else f"{100 * change.share:g}% of its calls"
        line = f"{alias} stays version {change.previous}, and version {change.version} now answers {calls}."
    elif change.action.startswith("end "):
        role = change.action.removeprefix("end ")
        line = f"Version {change.previous} is no longer the {role} of {alias}, which stays version {change.version}."
    conclude(as_json, {"model": name, **change.model_dump()}, line)


def history(name: str, /, *, as_json: AsJson = False) -> None:
    """List the changes of a model's aliases, oldest first."""
    with manage() as client:
        changes = client.history(name)
    rows = (
        [moment(each.time), each.action, each.alias, each.previous, each.version, each.share, each.reason]
        for each in changes
    )
    conclude(as_json, changes, *table(["time", "action", "alias", "from", "to", "share", "reason"], rows))
