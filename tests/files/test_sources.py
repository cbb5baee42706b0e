"""Rows where they live: several files, folders, object stores, the web and databases."""

import gzip
import sqlite3
import sys
import traceback
from base64 import b64encode
from contextlib import closing
from datetime import date
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from hedgerow.data.schema import Schema
from hedgerow.errors import InputError
from hedgerow_services.files import Reading, read_batches, read_table
from hedgerow_services.files.sources.names import source_name
from tests.files.test_reader import cells, column
from tests.support.data_servers import PASSWORD, started_https, started_s3

PARTITIONED = pl.DataFrame({"year": [9, 9, 10, 10], "city": ["São/Paulo", None, "Oslo", "Oslo"], "a": [1, 2, 3, 4]})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write_partitions(folder):
    for (year, city), part in PARTITIONED.group_by("year", "city"):
        path = folder / f"year={year}" / f"city={(city or '__HIVE_DEFAULT_PARTITION__').replace('/', '%2F')}"
        path.mkdir(parents=True)
        part.select("a").write_parquet(path / "part-0.parquet")
    for name in ("_SUCCESS", ".part.crc", "README.md"):
        (folder / name).write_text("not a table")
    (folder / "_temporary" / "0").mkdir(parents=True)
    PARTITIONED.write_parquet(folder / "_temporary" / "0" / "part-0.parquet")


def assert_partitioned(source):
    assert {name: cells(each) for name, each in read_table(source).rows.columns.items()} == PARTITIONED.to_dict(
        as_series=False
    )
    batches = read_batches(source, {"year": "number"})
    assert [year for batch in batches for year in batch.rows.columns["year"]] == [9, 9, 10, 10]


def refusal(source, **reading):
    """The message, once it is known that no part of the error shows the password."""
    with pytest.raises(InputError) as caught:
        read_table(source, Reading(**reading))
    assert not any(part in "".join(traceback.format_exception(caught.value)) for part in PASSWORD.split("-"))
    return str(caught.value)


@pytest.mark.parametrize("source", ["sales", "sales/", "sales/**/*.parquet", "sales/year=*"])
def test_the_folders_of_partitioned_parquet_are_columns(folder, source):
    write_partitions(folder / "sales")
    assert_partitioned(source)


@pytest.mark.parametrize("source", ["sales/_temporary", "sales/_temporary/*/*", "sales/_t*/0/*", "sales/../*/_*"])
def test_a_hidden_folder_is_read_if_it_is_asked_for(folder, source):
    write_partitions(folder / "sales")
    (folder / "sales" / "_SUCCESS").unlink()
    assert column(source) == [1, 2, 3, 4]


def test_files_of_different_forms_join_by_the_names_of_their_columns(folder):
    (folder / "1.csv").write_text("a,day,code\n1.5,2024-01-01,12\n")
    (folder / "2.csv").write_bytes(gzip.compress(b"Code;Day;A\n007;2024-01-02;2,5\n"))
    pl.DataFrame({"a": [3], "day": [date(2024, 1, 3)], "code": [12]}).write_parquet(folder / "10.parquet")
    for source in (["1.csv", folder / "2.csv", "10.parquet"], "[12]*"):
        columns = read_table(source).rows.columns
        assert cells(columns["a"]) == [1.5, 2.5, 3] and cells(columns["code"]) == ["12", "007", "12"]
        assert_array_equal(columns["day"], np.arange("2024-01-01", "2024-01-04", dtype="datetime64[D]"))


@pytest.mark.parametrize("source", [["1.csv", "2.csv"], ["2.csv", "1.csv"]])
def test_a_point_is_not_taken_on_trust_beside_a_file_of_decimal_commas(folder, source):
    (folder / "1.csv").write_text('a,b\n"1.234,5",x\n')
    (folder / "2.csv").write_text("a,b\n12,x\n1.234,y\n")
    assert "row 3 of 2.csv, column 'a', could have decimals or thousands, since 1.csv" in refusal(source)
    with pytest.raises(InputError, match="could have decimals or thousands"):
        list(read_batches(source, {"a": "number"}))
    assert sorted(read_table(source, Reading(decimal="comma")).rows.columns["a"]) == [12, 1234, 1234.5]
    (folder / "2.csv").write_text("a,b\n1.5,x\n1.234,y\n")
    assert sorted(column(source)) == [1.234, 1.5, 1234.5]


def test_a_key_that_one_json_file_lacks_is_missing_there(folder):
    for number, line in enumerate(['{"a": 1, "b": 1}', '{"b": 2}', '{"a": 3, "b": 3}', '{"b": 4}']):
        (folder / f"{number}.jsonl").write_text(line)
    assert_array_equal(column("."), [1, np.nan, 3, np.nan])


def test_each_file_has_its_own_totals_and_its_own_row_numbers(folder):
    for name in ("1.csv", "2.csv"):
        (folder / name).write_text("name,a,b\nx,1,2\ny,3,4\nTotal,4,6\n")
    assert column("*.csv") == [1, 3, 1, 3] and read_table("*.csv").notes[1].startswith("2.csv: skipped row 4")
    (folder / "3.csv").write_text("name,a,b\n\nx,oops,2\n")
    assert refusal("*.csv").startswith("3.csv: row 3, column 'a'")
    (folder / "3.csv").write_text("name,a\nx,1\n")
    assert refusal("*.csv").startswith("3.csv: it lacks the column 'b'")


def test_sparse_files_join_at_the_widest(folder):
    (folder / "1.svm").write_text("1 0:2\n")
    (folder / "2.svm").write_text("0 2:3\n")
    rows = read_table("*.svm").rows
    assert rows.to_csr().toarray().tolist() == [[2, 0, 0], [0, 0, 3]] and cells(rows.columns.columns["label"]) == [1, 0]


def test_an_empty_name_is_not_the_current_folder(folder):
    (folder / "1.csv").write_text("a,b\n1,2\n")
    assert "is empty" in refusal("") and "is empty" in refusal(["1.csv", ""])
    assert "names no file" in refusal("file://") and "names no file" in refusal("sqlite:///")


def test_a_name_with_brackets_is_a_file_before_it_is_a_pattern(folder):
    (folder / "sales[1].csv").write_text("a,b\n1,2\n")
    assert column("sales[1].csv") == [1]
    assert "no file matches" in refusal("*.tsv") and "--query needs" in refusal("*.csv", query="select 1")


@pytest.mark.parametrize(
    "address", ["mysql://me:{}@host/db", "s3://me:{}@tables/a", "host=db password={}", "abfss://host/a.csv?sig={}"]
)
def test_an_address_that_is_not_taken_is_not_shown_with_its_password(address):
    refusal(address.format(PASSWORD))


@pytest.mark.parametrize("form", ["me:{}@host/a.csv", "host/a.csv?sig={}", "host/a.csv#token={}", "host/a.csv;id={}"])
def test_a_source_is_named_without_any_part_that_may_hold_a_token(form):
    address = "https://" + form.format(PASSWORD)
    assert source_name(address) == "https://host/a.csv"
    assert refusal(Path(address)).startswith("https:/host/a.csv: ")


@pytest.mark.parametrize("source", ["s3://tables/202?/a#1.csv", "file:///202?/a.csv", "sales/me@home;202?.csv"])
def test_a_pattern_is_named_in_full(source):
    assert source_name(source) == source


def test_sqlite_is_read_by_query_or_as_its_only_table_and_never_changed(folder, blocks):
    values = [None] * 20 + [1] * 20 + [2.5] * 20
    with closing(sqlite3.connect("shop?.db")) as database, database:
        database.execute("create table orders (a, b text)")
        database.executemany("insert into orders values (?, '007')", zip(values))
    assert_array_equal(column("shop?.db"), np.array(values, float))
    assert column("sqlite:///shop?.db", "b", query="select b from orders limit 2") == ["007"] * 2
    assert "readonly" in refusal("shop?.db", query="delete from orders")
    assert "no such column" in refusal("shop?.db", query="select c from orders")
    assert "no rows" in refusal("shop?.db", query="select a from orders where 0")


def test_postgresql_columns_keep_their_types(postgresql, blocks):
    query = """select n, n / 4.0 as share, (n % 2)::text as digit, n > 50 as large, nullif(n > 50, false)::int as late,
        date '2024-01-01' + n as day, timestamptz '2024-01-01 04:00Z' as at, time '09:30' as opens,
        n * interval '1 hour' as took from generate_series(1, 100) as n;"""
    rows = read_table(postgresql + "?options=-cTimeZone%3DAsia/Kolkata", Reading(query=query)).rows
    schema = Schema.of(rows, named=True)
    kinds = ["number", "number", "category", "boolean", "number", "date", "date", "time", "duration"]
    assert [each.kind for each in schema.columns] == kinds
    features = schema.encode(rows)
    assert features[-1, [0, 1, 4, -3, -2, -1]].tolist() == [100, 25, 1, 9.5, 9.5, 360_000]


def test_postgresql_is_asked_for_a_block_at_a_time(postgresql):
    """The row that divides by zero is never reached."""
    query = "select 1 / (400000 - n) as a, n, n as m, n as k from generate_series(1, 400000) as n"
    with closing(read_batches(postgresql, {"a": "number"}, reading=Reading(query=query))) as batches:
        assert 0 < len(next(batches).rows) < 400_000


def test_postgresql_errors_tell_the_cause_and_no_password(postgresql, monkeypatch):
    assert "--query" in refusal(postgresql)
    assert '"absent" does not exist' in refusal(postgresql, query="select * from absent")
    assert "read-only" in refusal(postgresql, query="select lo_create(0), * from pg_class for update")
    assert "authentication failed" in refusal(postgresql.replace(PASSWORD, PASSWORD + "x"), query="select 1")
    for slip in "@/%":
        assert "percent-encode" in refusal(postgresql.replace("2-s", f"2{slip}s"), query="select 1")
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "pip install 'hedgerow[postgres]'" in refusal(postgresql, query="select 1")


def test_s3_gives_objects_folders_and_globs(tmp_path_factory, folder, monkeypatch):
    write_partitions(folder / "sales")
    (folder / "sales.csv.gz").write_bytes(gzip.compress(b"a;b\n1,5;x\n"))
    with started_s3(tmp_path_factory.mktemp("s3")) as store:
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            store.put_object(Bucket="tables", Key=str(path.relative_to(folder)), Body=path.read_bytes())
        for key in ("sales", "sales/", "sales/**/*.parquet", "sales/year=*"):
            assert_partitioned(f"s3://tables/{key}")
        assert column("s3://tables/sales.csv.gz") == column("s3://tables/*.gz") == [1.5]
        assert "no such file" in refusal("s3://tables/absent.csv")
        with monkeypatch.context() as patch:
            patch.setenv("AWS_SECRET_ACCESS_KEY", PASSWORD + "x")
            assert "AWS_SECRET_ACCESS_KEY" in refusal("s3://tables/sales/")


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        login = "Basic " + b64encode(f"me:{PASSWORD}".encode()).decode()
        is_allowed = self.headers["Authorization"] == login or self.path.endswith(f"?token={PASSWORD}")
        page = self.path.partition("?")[0]
        body = b"<html>Sign in</html>" if page == "/page" else b"a,b\n1,2\n3,4\n"
        self.send_response(302 if page == "/moved" else 200 if is_allowed else 403, self.path)
        self.send_header("Location", "/rows.csv")
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", len(body) + 4 * (page == "/cut"))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_https_is_verified_complete_and_discreet(tmp_path, monkeypatch):
    with started_https(Site, tmp_path) as site:
        with_login = site.replace("://", f"://me:{PASSWORD}@")
        assert column(f"{site}/rows.csv?token={PASSWORD}") == column(f"{with_login}/rows.csv") == [1, 3]
        assert refusal(f"{site}/rows.csv?token={PASSWORD}x") == f"{site}/rows.csv: the server answered 403 Forbidden"
        assert "403" in refusal(f"{with_login}/moved") and "403" in refusal(f"{site}/a.csv?as=me@work&t={PASSWORD}")
        assert "4 bytes early" in refusal(f"{with_login}/cut") and "web page" in refusal(f"{with_login}/page")
        assert "not valid" in refusal(f"{site}/rows.csv?token={PASSWORD} x")
        with monkeypatch.context() as patch:
            patch.delenv("SSL_CERT_FILE")
            assert "CERTIFICATE_VERIFY_FAILED" in refusal(f"{with_login}/rows.csv")
