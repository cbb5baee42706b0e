"""The data file of every measured figure, docs/benchmarks.csv."""

import csv
import subprocess
from datetime import date
from pathlib import Path
from typing import NamedTuple

from llvmlite.binding import get_host_cpu_name

from benchmarks.harness import Row

ROOT = Path(__file__).parent.parent
DATA_FILE = ROOT / "docs/benchmarks.csv"
_RUN_FIELDS = ("version", "date", "processor")
_FIELDS = ("suite", *_RUN_FIELDS, "work", "case", "hedgerow", "unit", "peer", "peer_figure", "better", "note")


class Run(NamedTuple):
    """The rows of one suite, and what they were measured on."""

    version: str  # a release or a commit
    date: str
    processor: str  # as LLVM names it
    rows: list[Row]

    @classmethod
    def of_this_checkout(cls, rows: list[Row]) -> "Run":
        return cls(version_of(ROOT), date.today().isoformat(), get_host_cpu_name(), rows)


def version_of(checkout: Path) -> str:
    command = ["git", "describe", "--tags", "--always"]
    return subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout.strip() or "unknown version"


def read(path: Path = DATA_FILE) -> dict[str, Run]:
    """The latest run of each suite."""
    runs: dict[str, Run] = {}
    with path.open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            figures = float(line["hedgerow"]), float(line["peer_figure"]) if line["peer_figure"] else None
            details = {"higher_is_better": line["better"] == "higher", "note": line["note"]}
            row = Row(line["work"], line["case"], *figures, line["peer"], line["unit"], **details)
            runs.setdefault(line["suite"], Run(*map(line.get, _RUN_FIELDS), [])).rows.append(row)
    return runs


def write(runs: dict[str, Run], path: Path = DATA_FILE) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_FIELDS)
        for suite, run in runs.items():
            for row in run.rows:
                better = "higher" if row.higher_is_better else "lower"
                peer = ("", "", "") if row.theirs is None else (row.peer, f"{row.theirs:.5g}", better)
                ours = row.work, row.case, f"{row.ours:.5g}", row.unit
                writer.writerow((suite, run.version, run.date, run.processor, *ours, *peer, row.note))
