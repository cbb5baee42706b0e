"""The command that compares two versions on a file."""

from hedgerow_services.cli.clients import connect
from hedgerow_services.cli.display import conclude, note, table
from hedgerow_services.cli.shared_options import AsJson, File, ReadingOptions


def compare(
    name: str,
    first: str,
    second: str,
    file: File,
    /,
    *more: str,
    reading: ReadingOptions = None,
    as_json: AsJson = False,
) -> None:
    """Show how the answers of two versions differ on a file, and their scores if it has the target."""
    with connect() as client:
        found = client.compare(name, first, second, [file, *more], reading=reading)
    note(*found["notes"])
    headings = [f"{name}@{version}" for version in found["versions"]]
    lines = [f"{found['changed']:,} of {found['rows']:,} answers changed ({found['changed'] / found['rows']:.1%})."]
    if "mean_difference" in found:
        lines.append(
            f"They differ by {found['mean_difference']:.6g} on average, at most {found['most_difference']:.6g}."
        )
    if found.get("changes"):
        lines += ["", *table([*headings, "rows"], (list(change.values()) for change in found["changes"][:20]))]
    if found["examples"]:
        lines += ["", *table(["row", *headings], (list(example.values()) for example in found["examples"]))]
    if found["scores"]:
        lines += ["", *table(["metric", *headings], ([metric, *pair] for metric, pair in found["scores"].items()))]
    if found["positive_class"] is not None:
        lines.append(f"The positive class is {found['positive_class']} for both.")
    conclude(as_json, found, *lines)
