"""What is particular to a format or a kind of column."""

import gzip
import io
import signal
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet

from hedgerow.data.schema import Schema
from hedgerow.data.values import dates
from hedgerow.errors import InputError
from hedgerow_services.files import read_batches, read_table
from hedgerow_services.files.formats import workbook
from hedgerow_services.files.sources import content as content_module
from tests.files.test_forms import zipped
from tests.files.test_reader import cells, column


def as_workbook(rows, change=lambda book: None):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(out)
    return out.getvalue()


def as_parquet(values):
    out = io.BytesIO()
    if isinstance(values, pl.Series):
        values.to_frame("a").write_parquet(out)
    else:
        parquet.write_table(pa.table({"a": values}), out)
    return out.getvalue()


def kind_and_features(path):
    """Of the column a, which training and prediction must read alike."""
    rows = read_table(path).rows
    schema = Schema.infer({"a": rows.columns["a"]})
    kind, features = schema.columns[0].kind, schema.encode(rows)
    assert_array_equal(np.vstack([schema.encode(batch.rows) for batch in read_batches(path, {"a": kind})]), features)
    return kind, features


@pytest.mark.parametrize(
    "content",
    ["a b\n1 2.5\n3 4\n", "  a      b \n  1    2.5 \n  3      4\n", '"a" "b"\n"p" 1 2.5\n"q" 3 4\n'],
    ids=["plain", "aligned", "as R writes"],
)
def test_spaces_may_separate_columns(saved, content):
    assert column(saved(content)) == [1, 3] and column(saved(content), "b") == [2.5, 4]


@pytest.mark.parametrize("content", ["full name\nAnn Lee\nBo Wu\n", "seen at\n2024-01-02 10:00\n2024-01-03 11:00\n"])
def test_spaces_within_the_values_of_one_column_separate_nothing(saved, content):
    assert list(read_table(saved(content)).rows.columns) == [content.partition("\n")[0]]


def test_an_unquoted_comma_in_every_row_is_not_taken_for_row_names(saved):
    with pytest.raises(InputError, match="row 2 has 3 fields"):
        read_table(saved("a,b\n1,5,x\n7,25,y\n3,5,x\n"))


def test_arff_follows_wekas_specification(saved):
    path = saved(
        '@relation d\n@attribute a date "yy-MM-dd"\n@attribute b\tdate yyyyMMdd\n@attribute y {x,y} % a {note}\n@data\n'
        "24-01-05,20240105,x\n24-02-06\t20240206\ty, {2.5}\n{0 24-03-07, 1 20240307, 2 y} % note\n{0 ?}, {3}\n"
    )
    columns = read_table(path).rows.columns
    days = np.array(["2024-01-05", "2024-02-06", "2024-03-07", "NaT"], "datetime64[us]")
    assert_array_equal(columns["a"], days)
    assert_array_equal(columns["b"], days)
    assert cells(columns["y"]) == ["x", "y", "y", "x"] and cells(columns["arff_instance_weight"]) == [1, 2.5, 1, 3]


TIMES, SPANS = [time(9, 30), time(22, 15)], [timedelta(hours=3), timedelta(hours=20, seconds=30)]
MOMENTS = ["2024-03-01T09:30:00+05:30", "2024-03-01T22:15:00+05:30"]
INSTANTS = [datetime.fromisoformat(each).astimezone(UTC) for each in MOMENTS]
KINDS = {
    "csv times": (lambda: "a,b\n09:30,x\n10:15 PM,y\n", "time", [9.5, 22.25]),
    "xlsx times": (lambda: as_workbook([["a"], *zip(TIMES)]), "time", [9.5, 22.25]),
    "parquet times": (lambda: as_parquet(pa.array(TIMES)), "time", [9.5, 22.25]),
    "csv durations": (lambda: "a,b\n0 days 03:00:00,x\n20h 30s,y\n", "duration", [10800, 72030]),
    "xlsx durations": (lambda: as_workbook([["a"], *zip(SPANS)]), "duration", [10800, 72030]),
    "parquet durations": (lambda: as_parquet(pa.array(SPANS)), "duration", [10800, 72030]),
    "json durations": (lambda: '[{"a": "PT3H"}, {"a": "P0DT20H0M30S"}]', "duration", [10800, 72030]),
    "csv offsets": (lambda: "a\n" + "\n".join(MOMENTS), "date", [9.5, 22.25]),
    "other offsets": (lambda: "a,b\n1 Mar 2024 09:30 +0530,x\n1 Mar 2024 22:15 -0800,y\n", "date", [9.5, 22.25]),
    "parquet zone": (lambda: as_parquet(pa.array(INSTANTS, pa.timestamp("ms", "Asia/Kolkata"))), "date", [9.5, 22.25]),
    "parquet offset": (lambda: as_parquet(pa.array(INSTANTS, pa.timestamp("ns", "+05:30"))), "date", [9.5, 22.25]),
    "months": (lambda: "a,b\nApr-2024,x\nOct-2024,y\n", "date", [date(2024, 4, 1).isoweekday(), 2]),
    "int128": (lambda: as_parquet(pl.Series([3, 2**100], dtype=pl.Int128)), "number", [3, 2.0**100]),
    "decimal256": (lambda: as_parquet(pa.array([Decimal("1.5"), None], pa.decimal256(50, 2))), "number", [1.5, np.nan]),
    "parquet digits": (lambda: as_parquet(pa.array(["20", "10"])), "category", [1, 0]),
    "product codes": (lambda: "a,b\n3E5,x\n2E1,y\n20,y\n", "category", [2, 1, 0]),
    "scientific notation": (lambda: "a,b\n3E5,x\n2.5E-1,y\n", "number", [3e5, 0.25]),
    "powers of ten": (lambda: "a,b\n1E3,x\n2e1,y\n", "number", [1000, 20]),
}


@pytest.mark.parametrize("case", KINDS)
def test_a_column_keeps_its_meaning_in_every_format(saved, case):
    content, kind, last_feature = KINDS[case]
    found, features = kind_and_features(saved(content()))
    assert found == kind
    assert_allclose(features[:, -1], last_feature)


def test_timestamps_with_offsets_are_read_without_python(saved, blocks, monkeypatch):
    written = ["2024-03-01T09:30:00Z", "2024-02-29 00:00:59.000001+01"] * 15
    written += ["2024-03-01 23:00:00.25-00:30", "NA", "2024-03-01T01:00+0900"] * 30
    monkeypatch.delattr(dates, "read_date")
    values = read_table(saved("a,b\n" + "".join(f"{each},x\n" for each in written))).rows.columns["a"]
    expected = [np.nan if each == "NA" else datetime.fromisoformat(each).timestamp() for each in written]
    assert_array_equal(dates.to_seconds(values, as_written=False), expected)
    assert_array_equal(dates.to_seconds(values, as_written=True)[-3:] % 86_400, [82_800.25, np.nan, 3600])


@pytest.mark.parametrize(("kind", "good"), [("time", "9:30 AM"), ("duration", "36:15:00"), ("date", "01/02/2024")])
def test_a_bad_time_is_refused_at_prediction_by_the_files_own_row(saved, blocks, kind, good):
    with pytest.raises(InputError, match="row 104, column 'a': 'soon'"):
        list(read_batches(saved("Title\n\na,b\n" + f"{good},x\n" * 100 + "soon,y\n"), {"a": kind}))


def test_product_codes_are_categories_in_the_library_too():
    schema = Schema.infer({"a": ["2E2", "3E5", "2E2"]})
    assert schema.columns[0].categories == ("2E2", "3E5")
    assert_array_equal(schema.encode({"a": ["3e5", "20E1", "200"]})[:, 0], [1, np.nan, np.nan])


def test_a_hidden_sheet_is_passed_over(saved):
    def hide(book):
        shown = book.create_sheet("shown")
        for row in (["a", "b"], [5, 6]):
            shown.append(row)
        book.active, book.worksheets[0].sheet_state = 1, "hidden"

    path = saved(as_workbook([["a", "b"], [1, 2]], hide))
    assert column(path) == [5] and column(path, sheet="Sheet") == [1]


@pytest.mark.parametrize("far", ["Z1048576", "XFD1048576"])
def test_a_stray_space_far_away_makes_no_vast_sheet(saved, far):
    content = as_workbook([["a", "b"], [1, 2], [3, 4]], lambda book: book.active.__setitem__(far, " "))
    assert openpyxl.load_workbook(workbook._without_wide_gaps(io.BytesIO(content))).active.max_row == 4
    assert {name: cells(each) for name, each in read_table(saved(content)).rows.columns.items()} == {
        "a": [1, 3],
        "b": [2, 4],
    }


def test_what_unpacks_beyond_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(content_module, "FREELY_UNPACKED_BYTES", 1 << 20)
    for pack in (gzip.compress, zipped):
        with pytest.raises(InputError, match="over 1 MiB and over 100 times its size"):
            read_table(saved(pack(b"a,b\n1,2\n" + b"\n" * (3 << 20))))


def test_millions_of_blank_lines_are_refused(saved):
    with pytest.raises(InputError, match="8 MiB of blank lines"):
        read_table(saved(b"a,b\n1,2\n" + b"\n" * (9 << 20)))


def test_an_archive_of_several_files_is_refused(saved):
    with pytest.raises(InputError, match="holds 2 files"):
        read_table(saved(zipped("a\n1\n", "a\n2\n")))


def test_a_terminated_reader_leaves_no_unpacked_copy(saved, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    program = (
        "import signal, sys; from hedgerow_services.files import read_batches; "
        "batches = read_batches(sys.argv[1], {'a': 'number'}); next(batches); signal.raise_signal(signal.SIGTERM)"
    )
    ended = subprocess.run([sys.executable, "-c", program, saved(gzip.compress(b"a,b\n1,2\n"))])
    assert ended.returncode == -signal.SIGTERM and not list(scratch.iterdir())
