import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hedgerow
from hedgerow.data.columns.base import UNSEEN
from hedgerow.data.columns.category import CategoryColumn
from hedgerow.data.columns.date import DateColumn
from hedgerow.data.columns.inference import infer_column
from hedgerow.data.inputs.tables import as_values
from hedgerow.data.schema import Schema
from hedgerow.data.training_input import make_dataset
from hedgerow.data.values.cells import CellError

SPANS = st.timedeltas(dt.timedelta(days=-400), dt.timedelta(days=400))


def schema_of(*cells):
    return Schema.infer({"x": list(cells)})


def kind_of(*cells):
    return schema_of(*cells).columns[0].kind


def features(schema, cell):
    """One value's features, which must be the same in a row and in a column."""
    alone, in_column = schema.encode({"x": cell})[0], schema.encode({"x": [cell, None]})
    np.testing.assert_array_equal(alone, in_column[0])
    assert np.isnan(in_column[1]).all()
    return alone.tolist()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(SPANS)
def test_a_duration_means_the_same_as_text_as_an_object_and_as_a_typed_column(span):
    in_pandas = pd.Timedelta(span)
    for schema in (schema_of("1 days 02:00:00", "0 days 00:05:00"), schema_of(dt.timedelta(1), dt.timedelta(2))):
        assert schema.columns[0].kind == "duration"
        cells = [span, in_pandas, np.timedelta64(span), str(span), str(in_pandas), span.total_seconds()]
        for cell in cells + [in_pandas.isoformat()] * (span.days >= 0):
            assert features(schema, cell) == pytest.approx([span.total_seconds()], abs=1e-6)
        for frame in (pd.DataFrame, pl.DataFrame, pa.table):
            assert schema.encode(frame({"x": [span]}))[0, 0] == pytest.approx(span.total_seconds(), abs=1e-6)


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        (np.timedelta64(30, "D"), 30 * 86_400),
        ("36:15:00", 130_500),
        ("1h 30m", 5400),
        ("1h30m15s", 5415),
        ("2 hours and 5 minutes", 7500),
        ("90 min", 5400),
        ("PT1H30M", 5400),
        ("P2W", 14 * 86_400),
        ("-0:45", -2700),
        ("1:23.5", 83.5),
        ("250ms", 0.25),
        ("1h30", 5400),
        ("1 hr. 30 min.", 5400),
        ("1,5 h", 5400),
        ("P0Y0M1DT2H", 93_600),
        ("1.02:00:00", 93_600),
        ("-1.02:00:00", -93_600),
        ("1:02:00:00", 93_600),
        (pd.Timedelta(500, "ns"), 5e-7),
        (np.timedelta64(10**9, "D"), 86_400e9),
        (dt.timedelta.max, 86_400e9),
    ],
)
def test_durations_are_read_as_people_write_them(cell, seconds):
    assert features(schema_of("1 day", "3 days"), cell) == [seconds]


def test_a_stopwatch_that_passes_an_hour_keeps_its_order():
    schema = schema_of("45:10", "59:59", "1:02:03")
    assert schema.encode({"x": ["45:10", "59:59", "1:02:03"]})[:, 0].tolist() == [2710, 3599, 3723]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.times().map(lambda time: time.replace(microsecond=0)))
def test_a_time_of_day_means_the_same_as_text_as_an_object_and_as_a_typed_column(time):
    hours = time.hour + time.minute / 60 + time.second / 3600
    for schema in (schema_of("09:30", "9:45:10 PM"), Schema.infer(pl.DataFrame({"x": [dt.time(1), dt.time(2, 30)]}))):
        assert schema.columns[0].kind == "time"
        zoned = time.replace(tzinfo=dt.timezone(dt.timedelta(hours=-5)))
        for cell in (time, zoned, str(time), time.strftime("%I:%M:%S %p"), dt.timedelta(hours=hours)):
            assert features(schema, cell) == pytest.approx([hours])
        for frame in (pd.DataFrame, pl.DataFrame, pa.table):
            assert schema.encode(frame({"x": [time]}))[0, 0] == pytest.approx(hours)


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-04", "2024-4", "Apr-2024", "Apr-24", "Apr '24", "April 2024", "04/2024", "2024年4月", "2024M04"),
        *("2024-Q2", np.datetime64("2024-04"), pd.Period("2024-04"), pd.Period("2024Q2")),
    ],
)
def test_a_month_is_its_first_day(cell):
    schema = schema_of("Jan-2023", "Feb-2023", "NA")
    assert features(schema, cell) == features(schema, dt.date(2024, 4, 1)) == [19814, 4, 1, 1]
    periods = pd.DataFrame({"x": pd.period_range("2024-04", periods=1, freq="M")})
    assert schema.encode(periods).tolist() == [[19814, 4, 1, 1]]


@pytest.mark.parametrize(
    "cells",
    [
        ["12D", "14D", "3D"],  # seats
        ["5m", "10m", "25m"],
        ["1970s", "1980s"],
        ["2009-10", "2010-11"],  # seasons
        ["1001-01", "1002-03"],
        ["09:00-17:00", "08:00-12:00"],
        ["16:9", "4:3"],
        ["1 month", "3 months"],
        ["2d", "3d"],
        ["09:00", "10:00", "11:00", "closed"],
        ["15 min", "30 min", "1 hour"] * 50 + ["other"],
        [f"{n} days" for n in range(1, 29)] * 10 + ["1 month"],
    ],
)
def test_codes_that_resemble_times_stay_categories(cells):
    assert kind_of(*cells) == "category"


@pytest.mark.parametrize("cells", [["30s", "45s"], ["12.5s", "3.25s"], ["7d", "30d"], ["1h30", "2h"]])
def test_short_units_that_can_be_nothing_else_make_durations(cells):
    assert kind_of(*cells) == "duration"


@pytest.mark.parametrize("cell", ["14:30+02:00", "14:30:00-05", "14:30:00+0200", "2.30 pm", "T14:30:00", "14:30 CET"])
def test_times_of_day_are_read_as_people_and_databases_write_them(cell):
    assert kind_of(cell) == "time"
    assert features(schema_of(cell), cell) == [14.5]


def test_durations_that_were_all_under_a_day_in_training_may_later_be_longer():
    schema = schema_of("01:15:00", "07:30:00")
    for cell in ("26:00:00", "1 day, 2:00:00", dt.timedelta(hours=26)):
        assert features(schema, cell) == [26]


def test_a_stored_column_of_a_workbooks_durations_as_categories_still_finds_them():
    schema = Schema(1, True, (CategoryColumn("x", ("1 day, 17:00:00", "1:00:00")),))
    encoded = schema.inspect({"x": ["0 days 1:00:00", "1 days 17:00:00", "0 days 2:00:00", "some days ago"]})
    assert encoded.matrix[:2, 0].tolist() == [1, 0] and encoded.unseen["x"].tolist() == [2, 3]


@pytest.mark.parametrize(
    "forms",
    [
        [
            "2024-02-13",
            "13/02/2024",
            dt.date(2024, 2, 13),
            pd.Timestamp("2024-02-13"),
            np.datetime64("2024-02-13", "ns"),
        ],
        ["2024-02-13 09:00", dt.datetime(2024, 2, 13, 9), np.datetime64("2024-02-13T09")],
        ["3:00:00", "0 days 03:00:00", dt.timedelta(hours=3), np.timedelta64(3, "h")],
        ["14:30", "2:30 PM", dt.time(14, 30)],
    ],
)
def test_a_time_that_serves_as_a_category_is_the_same_one_in_every_form(forms):
    for trained in forms:
        column, _ = infer_column("x", as_values([trained]), merge=True, categorical=True)
        schema = Schema(1, True, (column,))
        for cell in forms:
            assert features(schema, cell) == schema.encode(pd.DataFrame({"x": [cell] * 2}))[0].tolist() == [0]
        assert schema.inspect({"x": ["2024-02-14", "14:31"]}).unseen["x"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        (np.datetime64("2024-01-01T09"), "2024-01-01T09:00"),
        (np.datetime64("2024"), "2024-01-01"),
        (pd.Timestamp("1880-01-01 09:00", tz="America/New_York"), "1880-01-01T09:00"),  # whose offset has seconds
        ("2024-01-01 09:00:00,250", "2024-01-01T09:00:00.250"),
        ("2024-01-01 9:00 p.m.", "2024-01-01T21:00"),
    ],
)
def test_a_timestamp_means_the_same_as_in_a_typed_column(cell, moment):
    schema = schema_of("2024-01-01 09:30")
    assert [features(schema, cell)] == schema.encode({"x": np.array([moment], "datetime64")}).tolist()


def test_months_among_dates_are_dates_whichever_comes_first():
    cells = ["2024-01-15", "2024-03-02", "2024-04-02", "2024-02"]
    assert kind_of(*cells) == kind_of(*reversed(cells)) == "date"


def test_a_model_can_be_monotonic_in_a_duration():
    hours = np.arange(100)
    X = pd.DataFrame({"took": pd.to_timedelta(hours, "h")})
    model = hedgerow.GradientBoostingRegressor(n_estimators=20, monotonic_cst={"took": 1})
    steps = np.diff(model.fit(X, hours + 40 * np.sin(hours / 5)).predict(X))
    assert steps.min() >= 0 < steps.max()


@pytest.mark.parametrize(("zone", "hours"), [("EDT", -4), ("CEST", 2), ("UTC+2", 2), ("GMT-0330", -3.5), ("Z", 0)])
def test_a_named_zone_keeps_the_clock_and_gives_the_instant(zone, hours):
    text = f"2023-07-04 09:00:00 {zone}"
    assert features(schema_of(text), text)[-1] == 9
    assert DateColumn("x").read_text(text) - DateColumn("x", as_written=False).read_text(text) == 3600 * hours


def test_a_slip_among_times_is_refused_with_its_row():
    with pytest.raises(CellError, match="row 25, column 'x': the value is not a time of day"):
        schema_of(*(f"{hour}:30" for hour in range(24)), "noonish")
    with pytest.raises(CellError, match="not a duration"):
        schema_of("1h 30m", "2h").encode({"x": "soon"})


def test_a_timestamp_has_the_hour_that_is_written():
    moments = pd.to_datetime(["2023-01-04 09:00", "2023-07-04 09:00"]).tz_localize("America/New_York")
    for frame in (pd.DataFrame({"x": moments}), pl.from_pandas(pd.DataFrame({"x": moments}))):
        schema = Schema.infer(frame)
        expected = [(dt.date(2023, 7, 4) - dt.date(1970, 1, 1)).days + 9 / 24, 7, 4, 2, 9]
        assert schema.encode(frame)[1].tolist() == expected
        for cell in ("2023-07-04 09:00:00", "2023-07-04T09:00:00-04:00", "2023-07-04T09:00+09:00", moments[1]):
            assert features(schema, cell) == expected


def test_a_column_that_was_stored_in_utc_goes_on_reading_utc():
    schema = Schema(1, True, (DateColumn("x", has_clock=True, as_written=False),))
    moment = pd.Timestamp("2023-07-04 09:30", tz="America/New_York")
    assert features(schema, "2023-07-04T09:30:00-04:00")[-1] == features(schema, moment)[-1] == 13
    assert schema.encode(pd.DataFrame({"x": [moment]}))[0, -1] == 13


def test_rows_are_ordered_in_time_by_their_instants_whatever_their_clocks():
    times = ["2024-01-01T10:00+09:00", "2024-01-01T03:00+01:00", "2024-01-01T00:00-05:00"]
    data = make_dataset([[0], [1], [2]], [0, 1, 0], classify=True, time=times)
    assert np.diff(data.time).tolist() == [3600, 3 * 3600]


def test_a_tree_finds_the_local_hour_across_zones(tmp_path):
    rng = np.random.default_rng(0)
    hours, zones = rng.integers(0, 24, 400), rng.choice(["+09:00", "+01:00", "-05:00"], 400)
    X = pd.DataFrame({"at": [f"2024-03-{1 + n % 28:02}T{hours[n]:02}:15:00{zones[n]}" for n in range(400)]})
    hedgerow.save(hedgerow.DecisionTreeClassifier().fit(X[:300], hours[:300] >= 12), tmp_path / "model")
    assert hedgerow.load(tmp_path / "model").score(X[300:], hours[300:] >= 12) == 1


@pytest.mark.parametrize(
    ("category", "spellings"),
    [
        ("5400", ["1h 30m", "90 min", "PT1H30M", "1:30:00"]),
        ("14:00:00", ["2 PM", "2pm", "14:00"]),
        ("2024-04-01", ["Apr-24", "April 2024", "1 Apr 2024", "2024-Q2", "2024年4月"]),
    ],
)
def test_a_categorical_time_is_found_by_each_of_its_spellings(category, spellings):
    column = CategoryColumn("when", ("300", category))
    assert [column.read_text(text) for text in spellings] == [1] * len(spellings)
    assert column.read_text("5m") == UNSEEN  # it may be a length
