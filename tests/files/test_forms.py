"""One table, saved in each way that people save it, gives the same training rows and the same rows to answer."""

import bz2
import csv
import gzip
import io
import json
import lzma
import sys
import zipfile
from datetime import date, timedelta
from itertools import cycle

import numpy as np
import openpyxl
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from hedgerow.data.preparation import prepare
from hedgerow.data.values.cells import fold
from hedgerow_services.files import read_batches, read_table

N = 60
CITIES = ["Oslo", "São Paulo", 'The "Hub", East', "Zürich"]
CODES = ["00501", "01234", "90210"]
HEADER = ["city", "zip", "ordered", "amount", "weight", "units", "gift", "outcome"]

rng = np.random.default_rng(0)
city, code, gift, outcome = (rng.integers(count, size=N) for count in (4, 3, 2, 2))
days = [date(2024, 1, 1) + timedelta(int(offset)) for offset in rng.integers(400, size=N)]
amount, units = rng.uniform(-2000, 9000, N).round(2), rng.integers(1, 4000, N)
weight = np.where(np.arange(N) % 7 == 3, np.nan, rng.uniform(0, 9, N).round(3))
ROWS = [
    [
        *(CITIES[city[row]], CODES[code[row]], days[row], float(amount[row])),
        *(None if np.isnan(weight[row]) else float(weight[row]), int(units[row])),
        *(bool(gift[row]), ["kept", "returned"][outcome[row]]),
    ]
    for row in range(N)
]
DATE_PARTS = [[(day - date(1970, 1, 1)).days, day.month, day.day, day.isoweekday()] for day in days]
FEATURES = np.column_stack([city, code, DATE_PARTS, amount, weight, units, gift])


def text(header=HEADER, rows=ROWS, spell=None, **dialect):
    """CSV, with `spell` giving the spelling for cells of some types."""
    out = io.StringIO()
    spelled = [[(spell or {}).get(type(cell), lambda same: same)(cell) for cell in row] for row in rows]
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows([header, *spelled])
    return out.getvalue()


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def workbook(above=(), below=()):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("orders")
    for row in [*above, HEADER, *ROWS, *below]:
        sheet.append(row)
    book.save(out)
    return out.getvalue()


def parquet():
    out = io.BytesIO()
    pl.DataFrame(ROWS, HEADER, orient="row").write_parquet(out)
    return out.getvalue()


def arff():
    kinds = ["string", "{00501,01234,90210}", "date 'yyyy-MM-dd'", "numeric", "real", "integer", "string"]
    declared = [f"@ATTRIBUTE '{name}' {kind}" for name, kind in zip(HEADER, [*kinds, "{kept, returned}"], strict=True)]
    rows = [", ".join([f"'{row[0]}'", *("?" if cell is None else str(cell) for cell in row[1:])]) for row in ROWS]
    return "\n".join(["% orders", "@relation orders", *declared, "", "@data", *rows])


def totals(n_rows):
    return ["Total", None, None, round(amount[:n_rows].sum(), 2), None, int(units[:n_rows].sum()), None, None]


def zipped(*contents):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._0.csv", "a Mac's own file")
        for number, content in enumerate(contents):
            archive.writestr(f"orders/{number}.csv", content)
    return out.getvalue()


def objects():
    return [dict(zip(HEADER, row, strict=True)) for row in ROWS]


TOTALS = totals(N)
MISSING = cycle(["NA", "N/A", "null", "?", "-", "NaN", "#N/A", "None", "#DIV/0!"])
FORMS = {
    "clean": text,
    "tabs": lambda: text(delimiter="\t"),
    "semicolons": lambda: text(delimiter=";"),
    "all quoted": lambda: text(quoting=csv.QUOTE_ALL),
    "gzip": lambda: gzip.compress(text().encode()),
    "gzipped tabs": lambda: gzip.compress(text(delimiter="\t").encode()),
    "decimal commas": lambda: text(delimiter=";", spell={float: lambda cell: str(cell).replace(".", ",")}),
    "quoted decimal commas": lambda: text(spell={float: lambda cell: str(cell).replace(".", ",")}),
    "thousands": lambda: text(spell=dict.fromkeys([float, int], "{:,}".format)),
    "european thousands": lambda: text(delimiter=";", spell=dict.fromkeys([float, int], european)),
    "byte-order mark": lambda: text().encode("utf-8-sig"),
    "utf-16": lambda: text(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "cp1252": lambda: text().encode("cp1252"),
    "crlf": lambda: text(lineterminator="\r\n"),
    "cr": lambda: text(lineterminator="\r"),
    "no last line ending": lambda: text().rstrip(),
    "empty lines": lambda: "\n" + text(lineterminator="\n\n"),
    "empty rows": lambda: text(rows=[each for row in ROWS for each in (row, [None] * 8)]),
    "title": lambda: "Orders, by city\nExported:,2024-05-01\n\n" + text(),
    "sep line": lambda: "sep=;\n" + text(delimiter=";"),
    "trailing separator": lambda: text(lineterminator=",\n"),
    "trailing separator below the header": lambda: text(rows=[[*row, None] for row in ROWS]),
    "repeated header": lambda: text(rows=[*ROWS[:30], HEADER, *ROWS[30:]]),
    "spaces": lambda: text([f" {name} " for name in HEADER], spell=dict.fromkeys([str, float], " {} ".format)),
    "padding with NUL": lambda: text(rows=[[row[0] + "\0", *row[1:]] for row in ROWS]),
    "letter case": lambda: text(
        [name.upper() for name in HEADER], spell={str: str.upper, bool: lambda b: f"{b}".upper()}
    ),
    "words for missing": lambda: text(spell={type(None): lambda _: next(MISSING)}),
    "day first": lambda: text(spell={date: "{:%d/%m/%Y}".format}),
    "month first": lambda: text(spell={date: "{:%m/%d/%Y}".format}),
    "month names": lambda: text(spell={date: "{:%d %b %Y}".format}),
    "totals": lambda: text(rows=[*ROWS, TOTALS]),
    "totals without a label": lambda: text(rows=[*ROWS, [None, *TOTALS[1:]]]),
    "subtotal and remark": lambda: text(
        rows=[*ROWS[:9], ["Subtotal", *totals(9)[1:]], *ROWS[9:], [], ["Source: shop"]]
    ),
    "xlsx": workbook,
    "xlsx with a title and totals": lambda: workbook([["Orders of 2024"], []], [TOTALS]),
    "parquet": parquet,
    "json lines": lambda: "".join(json.dumps(each, default=str) + "\n" for each in objects()),
    "arff": arff,
    "json array": lambda: json.dumps(objects(), default=str),
    "indented json array": lambda: json.dumps(objects(), default=str, indent=2, ensure_ascii=False),
    "zip": lambda: zipped(text()),
    "zipped workbook": lambda: zipped(workbook()),
    "bzip2": lambda: bz2.compress(text().encode()),
    "xz": lambda: lzma.compress(text().encode()),
    "feather": lambda: pl.read_parquet(parquet()).write_ipc(None).getvalue(),
    "separated by spaces": lambda: text(delimiter=" ", spell={type(None): lambda _: "NA"}),
    "row names": lambda: text(rows=[[f"r{at}", *row] for at, row in enumerate(ROWS)], quoting=csv.QUOTE_ALL),
}
FURTHER_ROWS = {"totals": [60], "totals without a label": [60], "xlsx with a title and totals": [60]}
FURTHER_ROWS["subtotal and remark"] = [9, 61]


def answered_rows(path, schema):
    batches = read_batches(path, {column.name: column.kind for column in schema.columns})
    return np.vstack([schema.encode(batch.rows) for batch in batches])


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    (path := tmp_path_factory.mktemp("clean") / "orders.csv").write_text(text(), "utf-8")
    return prepare(read_table(path).rows, "outcome").data.schema


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_rows_in_training_and_in_prediction(form, schema, saved, blocks):
    path = saved(FORMS[form]())
    data = prepare(read_table(path, target="outcome").rows, "outcome").data
    assert [fold(column.name) for column in data.schema.columns] == HEADER[:-1]
    assert [fold(name) for name in data.schema.columns[0].categories] == [fold(name) for name in CITIES]
    assert list(data.schema.columns[1].categories) == CODES
    assert_array_equal(data.X, FEATURES)
    assert_array_equal(data.y, outcome)
    answered, further = answered_rows(path, schema), FURTHER_ROWS.get(form, [])
    assert_array_equal(np.delete(answered, further, axis=0), FEATURES)


def test_prediction_takes_other_column_order_and_extra_columns(schema, saved, blocks):
    path = saved(text(["remark", *HEADER[::-1]], [["1,234", *row[::-1]] for row in ROWS]))
    assert_array_equal(answered_rows(path, schema), FEATURES)


def test_the_model_and_not_the_file_decides_the_types(schema, saved):
    """A spreadsheet has dropped the codes' zeros, and no weight is known."""
    features = answered_rows(
        saved(text(rows=[[row[0], int(row[1]), *row[2:4], None, *row[5:]] for row in ROWS])), schema
    )
    assert_array_equal(np.delete(features, 7, axis=1), np.delete(FEATURES, 7, axis=1))
    assert np.isnan(features[:, 7]).all()


@pytest.mark.parametrize("form", ["clean", "gzip", "parquet", "xlsx"])
def test_standard_input_is_a_file_like_any_other(form, monkeypatch):
    content = FORMS[form]()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode() if form == "clean" else content)))
    assert_array_equal(prepare(read_table("-").rows, "outcome").data.X, FEATURES)


def test_what_was_skipped_is_said(saved):
    assert read_table(saved("Orders\n" + text(rows=[*ROWS, TOTALS]))).notes == [
        "took row 2 as the header, below 1 row(s) of titles",
        "skipped row 63: its numbers sum up other rows",
    ]
