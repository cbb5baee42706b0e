"""Run suites of benchmarks. Each one's rows replace its earlier ones in docs/benchmarks.csv, and the pages follow."""

import argparse
import importlib
import sys
import time
import traceback
import warnings
from collections.abc import Iterable
from pathlib import Path

from benchmarks import pages, results, tables
from benchmarks.harness import Row

SUITES = (
    "library",
    "shapes",
    "boosting",
    "accuracy",
    "quality",
    "intervals",
    "svm",
    "interop",
    "interfaces",
    "serving",
    "console",
    "serving_http",
    "fleet",
    "files",
    "columns",
    "start",
    "drift",
    "monitoring",
)
ON_REQUEST = ("soak", "versions")


def report(rows: Iterable[Row]) -> list[Row]:
    """Print each row as it arrives, and then the geometric mean of each kind of work."""
    seen = []
    for row in rows:
        print(" | ".join([*tables.cells(row), row.note]), flush=True)
        seen.append(row)
    print("", tables.summary(seen), "", sep="\n", flush=True)
    return seen


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of {', '.join(SUITES + ON_REQUEST)}")
    parser.add_argument("--data", type=Path, help="a folder with the public data sets; else generated ones are used")
    parser.add_argument("--beside", type=Path, metavar="PYTHON", help="for versions: the Python of another checkout")
    parser.add_argument("--quick", action="store_true", help="check with small sizes that all runs, and write nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*SUITES, *ON_REQUEST}:
        parser.error(f"there is no suite named {', '.join(sorted(unknown))}")
    if arguments.data is not None and not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")
    if ("versions" in arguments.suites) != (arguments.beside is not None):
        parser.error("the suite versions and the option --beside go together")
    warnings.simplefilter("ignore")  # the peers'
    failed = []
    for suite in arguments.suites:
        more = [arguments.beside] if suite == "versions" else []
        start = time.monotonic()
        try:
            rows = report(importlib.import_module(f"benchmarks.{suite}").run(arguments.data, arguments.quick, *more))
        except Exception:  # the suite keeps its earlier rows, and the others still run
            traceback.print_exc()
            failed.append(suite)
            continue
        print(f"{suite} took {time.monotonic() - start:.0f} s\n", flush=True)
        if not arguments.quick:
            results.write(results.read() | {suite: results.Run.of_this_checkout(rows)})
            pages.write()
    if failed:
        sys.exit(f"these suites failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
