"""Reading a large CSV file, beside the library that the reader is built on."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import OURS, Row, against_fastest, seconds
from benchmarks.turns import in_turns
from hedgerow_services.files import read_table


def run(data_dir: Path | None, quick: bool) -> list[Row]:
    with TemporaryDirectory(prefix="hedgerow-") as folder:
        return [_reading(Path(folder), case, 1 if quick else 500) for case in ("numbers", "mixed")]


def _reading(folder: Path, case: str, megabytes: int) -> Row:
    """Ours also finds the encoding and the header, checks each row, and codes the categories."""
    rng, n_rows, path = np.random.default_rng(0), 5000, folder / "large.csv"
    table = pl.DataFrame({f"measure{position}": rng.normal(0, 100, n_rows).round(4) for position in range(12)})
    if case == "mixed":
        table = table.with_columns(
            count=rng.integers(1000, size=n_rows),
            gappy=pl.Series(rng.random(n_rows).round(4)).set(pl.Series(rng.random(n_rows) < 0.1), None),
            city=rng.choice([f"city {number}" for number in range(200)], n_rows),
            outcome=rng.choice(["kept", "returned"], n_rows),
        )
    header, _, body = table.write_csv().encode().partition(b"\n")
    with path.open("wb") as file:
        file.write(header + b"\n")
        while file.tell() < megabytes * 10**6:
            file.write(body)
    assert len(read_table(path).rows) == pl.read_csv(path).height
    reads = {OURS: partial(read_table, path), "bare Polars": partial(pl.read_csv, path)}
    times = in_turns({name: partial(seconds, read, most=1) for name, read in reads.items()}, 5)
    return against_fastest("read CSV", f"{case}, {megabytes} MB", times)
