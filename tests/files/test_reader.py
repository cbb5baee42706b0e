"""Files that are ambiguous, damaged, sparse or surprising late on."""

import csv
import gzip
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hedgerow.data.schema import Schema
from hedgerow.data.table import Text
from hedgerow.errors import InputError
from hedgerow_services.files import Reading, read_batches, read_table

seeded = settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
NUMBERS = "a,b,c\n" + "".join(f"{row + 10},{row}.5,x\n" for row in range(200))
SALES = "region,a,b\n" + "north,2,1.5\nsouth,4,2.5\n" * 50


def cells(values):
    if isinstance(values, Text):
        return [None if code < 0 else values.values[code] for code in values.codes]
    return values.tolist()


def column(path, name="a", **reading):
    return cells(read_table(path, Reading(**reading), target="b").rows.columns[name])


@pytest.mark.parametrize(
    ("content", "message", "reading", "expected"),
    [
        ('a,b\n5,x\n"1,234",y\n', "row 3, column 'a'.*--decimal", {"decimal": "point"}, [5, 1234]),
        ("a;b\n5;x\n1.234;y\n", "row 3, column 'a'.*--decimal", {"decimal": "comma"}, [5, 1234]),
        ("a;b\n5;x\n1,234;y\n", "row 3, column 'a'.*--decimal", {"decimal": "comma"}, [5, 1.234]),
        ("a,b\n1,x\n2,x\n\nok,x\n4,x\n", "row 5, column 'a'.*--missing 'ok'", {"missing": ["ok"]}, [1, 2, np.nan, 4]),
        ("a,b\n1,x\ninf,y\n", "row 3, column 'a'.*--missing=inf", {"missing": ["inf"]}, [1, np.nan]),
        ("3,7,12\n4,1,9\n", "row 1 looks like data.*--header-row 0", {"header_row": 0}, [3, 4]),
        ("5.1,3.5,x\n4.9,3.0,y\n", "row 1 looks like data.*--header-row 0", {"header_row": 0}, [5.1, 4.9]),
        (
            "a,b\n01/02/2024,x\n03/04/2024,y\n",
            "row 2, column 'a'.*--date-order",
            {"date_order": "dmy"},
            np.array(["2024-02-01", "2024-04-03"], "datetime64[us]"),
        ),
    ],
)
def test_an_ambiguous_file_names_the_place_and_the_option_that_settles_it(content, message, reading, expected, saved):
    with pytest.raises(InputError, match=message):
        read_table(saved(content))
    assert_array_equal(next(iter(read_table(saved(content), Reading(**reading)).rows.columns.values())), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        ("a,a\n1,2\n", "2 columns are named 'a'"),
        (NUMBERS + "1,2,x,y\n" + NUMBERS[6:], "row 202 has 4 fields"),
        (NUMBERS + "1,2\n" + NUMBERS[6:], "row 202 has 2 fields"),
        (NUMBERS + "7,2", "row 202 has 2 fields"),
        (NUMBERS + '1,2,"x\n' + NUMBERS[6:], "row 202 has a quote that is not closed"),
        (NUMBERS + "1,oops,x\n" + NUMBERS[6:], "row 202, column 'b'.*--categorical"),
        (SALES + "Grand Total,350,250\n", "row 102, column 'region'.*not the sums"),
        (NUMBERS + "# a comment\n" + NUMBERS[6:], "row 202 has 1 fields.*remark"),
        ('[{"a": 1}, {"a": 2}, {"a"', "row 3 of the JSON array"),
        ("a,b\n" + "".join(f"9:{n % 60:02},x\n" for n in range(300)) + "noon,y\n", "row 302, column 'a'.*not a time"),
        ("a,b\n13/01/2024,x\n01/13/2024,y\n", "row 3, column 'a'.*day first"),
        (gzip.compress(NUMBERS.encode(), mtime=0)[:-30], "damaged or cut short"),
        (b"PAR1 and nothing more", "Parquet file is damaged"),
        (b"PK\x03\x04 and nothing more", "damaged or cut short"),
        (bytes(range(256)) * 4, "not a table|not valid"),
        ('{"a": 1}\n{"a": \n', "row 2 is not one JSON object"),
        ('// export\n{"a": 1}\n', "row 1 is not one JSON object"),
        ("@relation r\n@attribute a numeric\n@data\n1,2\n", "row 4 has 2 values"),
        ("1 1:2 2:3\n0 1:x\n1 2:1\n", "row 2 is not a label followed by"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_damaged_file_is_refused_with_the_cause(content, message, saved, blocks):
    with pytest.raises(InputError, match=message):
        read_table(saved(content))


@pytest.mark.parametrize("codes", [["007"], ["2E1"], [str(2**53), str(2**53 + 1)]])
def test_late_codes_keep_the_whole_column_as_written(saved, blocks, codes):
    path = saved(NUMBERS + "".join(f"{code},1,x\n" for code in codes))
    assert column(path) == [*map(str, range(10, 210)), *codes]


def test_a_quoted_line_break_is_a_line_feed_however_the_lines_end(saved, blocks):
    path = saved("a,b\r\n" + '"x",1\r\n' * 100 + '"x\r\ny",2\r\n' * 100)
    assert column(path) == ["x"] * 100 + ["x\ny"] * 100


def test_a_field_of_very_many_lines_may_reach_into_later_blocks(saved, blocks):
    field = "1,2,x\n" * 1500
    assert column(saved(f'{NUMBERS}1,2,"{field}"\n{NUMBERS[6:]}'), "c") == ["x"] * 200 + [field] + ["x"] * 200


@pytest.mark.parametrize("n_whole", [0, 20_000])
def test_a_late_decimal_comma_is_never_read_beside_thousands_taken_for_decimals(n_whole, saved, monkeypatch):
    monkeypatch.setattr("hedgerow_services.files.formats.delimited.BLOCK_BYTES", 1 << 16)
    path = saved("a\tb\n" + "7\tx\n" * n_whole + "1.234\tx\n" * 30_000 + "1.234,5\tx\n")
    with pytest.raises(InputError, match=f"row {n_whole + 2}, column 'a'.*--decimal comma"):
        read_table(path)
    assert column(path, decimal="comma") == [7] * n_whole + [1234] * 30_000 + [1234.5]


def test_one_order_of_day_and_month_reads_a_whole_file_at_prediction(saved):
    schema = Schema.infer({"a": ["25/12/2023"]})
    path = saved("a,b\n" + "01/02/2024,x\n" * 6000 + "01/13/2024,x\n")
    with pytest.raises(InputError, match="have the day first, but this one does not"):
        [schema.encode(batch.rows) for batch in read_batches(path, {"a": "date"})]
    batches = read_batches(path, {"a": "date"}, reading=Reading(date_order="mdy"))
    assert {month for batch in batches for month in schema.encode(batch.rows)[:, 1]} == {1}


def test_a_cell_merged_downwards_is_the_value_of_each_of_its_rows(saved):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for row in (["a", "b"], ["north", 1], [None, 2], [None, 3], ["south", 4]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(out)
    assert column(saved(out.getvalue())) == ["north", "north", "", "south"]


def test_a_company_called_total_is_an_example(saved):
    assert column(saved("a,b,c\nShell,3,x\nBP,4,y\nEni,9,y\nTotal,5,x\n")) == ["Shell", "BP", "Eni", "Total"]


def test_a_last_row_of_flags_that_add_up_by_chance_is_an_example(saved):
    assert column(saved("a,b\n0,0\n0,1\n0,0\n0,0\n1,0\n1,1\n")) == [0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize("header", ["0,1,2", "region,2020,2021"])
def test_columns_may_be_named_by_position_or_by_year(header, saved):
    assert list(read_table(saved(f"{header}\n5,6,7\n")).rows.columns) == header.split(",")


def test_a_word_in_a_number_column_at_prediction_is_an_error_by_row(saved, blocks):
    with pytest.raises(InputError, match="row 202, column 'b': 'oops' is not a number"):
        list(read_batches(saved(NUMBERS + "1,oops,x\n"), {"b": "number"}))


def test_batches_are_bounded_ordered_and_carry_columns_as_written(saved, monkeypatch):
    monkeypatch.setattr("hedgerow_services.files.formats.delimited.FIRST_BLOCK_BYTES", 100)
    monkeypatch.setattr("hedgerow_services.files.formats.delimited.BLOCK_BYTES", 100)
    content = "id,a\n" + "".join(f"{row:020},{row}\n" for row in range(100))
    batches = list(read_batches(saved(content), {"a": "number"}, carry=["ID"]))
    assert max(len(batch.rows) for batch in batches) <= 5
    assert [cell for batch in batches for cell in batch.rows.columns["a"]] == list(range(100))
    assert [cell for batch in batches for cell in batch.carried["id"]] == [f"{row:020}" for row in range(100)]


def test_libsvm_stays_sparse_and_takes_the_models_width(saved):
    path = saved("+1 1:0.5 9000000:2\n-1 3:1 # remark\n")
    rows = read_table(path).rows
    assert rows.width == 9_000_001 and [each.tolist() for each in rows.arrays[1:]] == [[1, 9_000_000, 3], [0.5, 2, 1]]
    assert rows.columns.columns["label"].tolist() == [1, -1]
    [batch] = read_batches(path, {}, 4)
    assert batch.rows.to_csr().toarray().tolist() == [[0, 0.5, 0, 0], [0, 0, 0, 1]] and "never seen" in batch.notes[0]


def test_sparse_arff_fills_in_zeros_and_first_labels(saved):
    path = saved("@relation r\n@attribute a numeric\n@attribute b {no,'y s'}\n@data\n{0 2.5}\n{1 'y s'}\n")
    assert column(path) == [2.5, 0] and column(path, "b") == ["no", "y s"]


_words = st.text("ab é,;\t\"'\n<", max_size=6).map("w{}z".format)
_rows = st.lists(st.tuples(st.floats(allow_nan=False, allow_infinity=False), _words, st.integers(-99, 99)), min_size=1)


@seeded
@given(_rows, st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]), st.sampled_from([0, 1]))
def test_what_the_csv_module_writes_is_read_back_exactly(saved, blocks, rows, separator, ending, quoting):
    rows = [(0.5, "w", 1), *rows * 8]
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator=ending, quoting=quoting).writerows([("a", "b", "c"), *rows])
    columns = read_table(saved(out.getvalue())).rows.columns
    assert list(zip(*map(cells, columns.values()), strict=True)) == rows


@seeded
@given(st.lists(st.tuples(st.integers(0, 900), st.sampled_from(b'\0\xff\r\n",;\t x0.-#')), min_size=1, max_size=6))
def test_a_file_with_wrong_bytes_is_read_or_refused_but_never_crashes(saved, blocks, changes):
    content = bytearray(NUMBERS[: NUMBERS.index("\n", 900) + 1].encode())
    for position, byte in changes:
        content[position] = byte
    path = saved(bytes(content))
    for read in (lambda: [read_table(path)], lambda: read_batches(path, {"a": "number", "c": "category"})):
        try:
            assert sum(len(part.rows) for part in read()) > 70
        except InputError as error:
            assert str(error).startswith(str(path))


def test_json_keys_that_first_appear_late_are_missing_before(saved):
    lines = ['{"a": 1}'] * 9 + ['{"a": 2, "b": 0.5, "c": "x"}'] * 3
    columns = read_table(saved("\n".join(lines))).rows.columns
    assert_array_equal(columns["b"], [np.nan] * 9 + [0.5] * 3)
    assert (columns["c"].codes.tolist(), columns["c"].values) == ([-1] * 9 + [0] * 3, ["x"])


@pytest.mark.parametrize("below", ["", "Source: the sales office,,\n"])
def test_totals_are_skipped_however_many_empty_rows_follow(below, saved, blocks):
    assert column(saved(SALES + "Total,300,200\n" + ",,\n" * 1000 + below)) == [2, 4] * 50


@pytest.mark.parametrize(
    "footer",
    [
        "Total,300,200\nAverage,3,2\n",
        "Total,300,200\nMin,2,1.5\nMax,4,2.5\n",
        "Total,300,200\nConfidential,,\n",
    ],
)
def test_a_footer_of_full_rows_is_not_examples(footer, saved, blocks):
    assert column(saved(SALES + footer)) == [2, 4] * 50


@pytest.mark.parametrize("name", ["region", '"region"'])
def test_joined_files_may_each_start_with_a_byte_order_mark(name, saved, blocks):
    assert column(saved(SALES.replace("region", name).encode("utf-8-sig") * 2)) == [2, 4] * 100


@pytest.mark.parametrize(("before", "after"), [("NA,x\n" * 6, ""), (",x\n" * 300, ""), ("", ",x\n" * 300)])
def test_a_given_date_order_holds_beside_runs_of_missing_dates(before, after, saved, blocks):
    path = saved("a,b\n" + before + "01/02/2024,x\n" * 30 + after)
    days = read_table(path, Reading(date_order="dmy")).rows.columns["a"]
    assert_array_equal(days[~np.isnat(days)], np.full(30, np.datetime64("2024-02-01")))


def test_a_value_against_the_given_decimal_mark_is_refused(saved):
    with pytest.raises(InputError, match=r"row 4, column 'a'.*--decimal comma"):
        column(saved("a;b\n1.234;x\n1,5;y\n2.5;z\n"), decimal="comma")


def test_a_short_row_that_starts_with_an_order_number_is_no_comment(saved, blocks):
    with pytest.raises(InputError, match="row 3 has 2 fields"):
        read_table(saved("order,a,b\n#1001,2,3\n#1002,4\n#1003,5,6\n"))


def test_json_keys_that_first_appear_late_are_in_every_batch(saved, blocks):
    path = saved('{"a": 1}\n' * 10 + '{"a": 2, "B": 3, "id": "x"}\n')
    batches = list(read_batches(path, {"a": "number", "b": "number"}, carry=["id"]))
    assert_array_equal(np.concatenate([batch.rows.columns["b"] for batch in batches]), [np.nan] * 10 + [3])
    assert [cell for batch in batches for cell in batch.carried["id"]] == [None] * 10 + ["x"]


@pytest.mark.parametrize("name", ["*", "^a$"])
def test_a_name_that_polars_takes_for_a_pattern_is_refused(saved, name):
    with pytest.raises(InputError, match="rename it"):
        read_table(saved(f"{name},b\n1,x\n3,y\n"))


def test_codes_too_long_for_a_float_stay_distinct(saved, blocks):
    codes = [str(10**18 + row % 3) for row in range(60)]
    rows = read_table(
        saved("a,b\n" + "".join(f"{code},{10**18 + 10**9 * row}\n" for row, code in enumerate(codes)))
    ).rows
    assert cells(rows.columns["a"]) == codes
    assert [each.kind for each in Schema.of(rows, named=True).columns] == ["category", "number"]


@pytest.mark.parametrize("place", [1, 150])
def test_one_leading_zero_among_decimals_leaves_them_numbers(saved, blocks, place):
    rows = read_table(saved(NUMBERS.replace(f",{place}.5,", ",007,"))).rows
    expected = np.where(np.arange(200) == place, 7, np.arange(200) + 0.5)
    assert_array_equal(Schema.of(rows, named=True).encode(rows)[:, 1], expected)


@pytest.mark.parametrize("content", ["a,b\n1.5,x\n-999.0,y\n-999,z\n", '{"a": 1.5}\n{"a": -999.0}\n{"a": -999}\n'])
def test_a_number_that_means_missing_matches_however_it_is_spelled(saved, content):
    assert_array_equal(column(saved(content), missing=["-999"]), [1.5, np.nan, np.nan])


def test_a_spreadsheets_subtotals_are_not_examples(saved, blocks):
    runs = [f"r{run},1,2\nr{run},3,4\nr{run} Total,4,6\n" for run in range(90)]
    assert column(saved("region,a,b\n" + "".join(runs) + "Grand Total,360,540\n")) == [1, 3] * 90


@pytest.mark.parametrize(("last", "n_rows"), [("Average,3,2.01", 100), ("Average,7,9", 101)])
def test_a_last_row_of_averages_is_no_example_if_it_holds_the_averages(saved, blocks, last, n_rows):
    assert len(column(saved(f"{SALES}{last}\n"))) == n_rows


def test_measurements_with_a_unit_do_not_become_categories(saved):
    def with_sizes(n_sizes):
        return saved("a,b\nNA,y\n" + "".join(f"{row % n_sizes}.5 mm,x\n" for row in range(90)))

    with pytest.raises(InputError, match=r"column 'a'.*a number in 'mm'"):
        read_table(with_sizes(30))
    assert cells(read_table(with_sizes(30), text=["a"]).rows.columns["a"])[1] == "0.5 mm"
    assert len(set(column(with_sizes(4)))) == 5


@pytest.mark.parametrize(
    ("first", "n_rows"),
    [("Total,300,200", 100), ("Grand Total,300,", 100), ("Total,4,2.5", 101), ("east,300,200", 101)],
)
def test_a_first_row_of_totals_is_no_example_but_a_company_of_that_name_is(saved, blocks, first, n_rows):
    assert len(column(saved(SALES.replace("\n", f"\n{first}\n", 1)))) == n_rows


@pytest.mark.parametrize("ending", ["", "Total,900,600\n", "See the notes,,\n" * 8], ids=["plain", "grand", "remarks"])
def test_the_totals_of_joined_files_are_not_examples(saved, blocks, ending):
    numbers = np.array(column(saved(f"{SALES}Total,300,200\n" * 3 + ending)))
    assert numbers[~np.isnan(numbers)].tolist() == [2, 4] * 150


def test_a_company_called_total_stays_wherever_it_stands(saved, blocks):
    assert column(saved(SALES.replace("south", "Total"))) == [2, 4] * 50


@pytest.mark.parametrize("word", ["NOT_AVAILABLE", "Größe fehlt", "no  value"])
def test_a_word_given_as_missing_matches_the_cells_that_spell_it(saved, word):
    assert_array_equal(column(saved(f"a,b\n1.5,x\n{word},y\n2.5,z\n"), missing=[word]), [1.5, np.nan, 2.5])
