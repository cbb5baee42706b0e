"""What the commands make of missing and boolean targets, changed columns, ignored columns and output names."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from hedgerow_services import Client
from hedgerow_services.cli.processes import PENGUINS
from tests.support.servers import unique_name

TABLE = pd.read_csv(PENGUINS)


def test_rows_whose_target_is_na_are_neither_learned_nor_scored(hedgerow, train):
    TABLE.to_csv("r.csv", index=False, na_rep="NA")
    job = train(name := unique_name(), "--algorithm cart --json", target="sex", file="r.csv").json
    assert job["classes"] == ["female", "male"] and "skipped 11 rows without a value for 'sex'" in job["notes"]
    known = TABLE["sex"].notna()
    answers = np.array([row["prediction"] for row in hedgerow("predict", name, "r.csv").rows])
    accuracy = hedgerow("compare", name, 1, 1, "r.csv", "--json").json["scores"]["accuracy"]
    assert accuracy == pytest.approx([(answers == TABLE["sex"])[known].mean()] * 2)


@pytest.mark.parametrize("words", [("False", "True"), ("FALSE", "TRUE")])
def test_a_boolean_target_gives_booleans_in_every_output(hedgerow, train, words):
    truth = [row >= 30 for row in range(60)]
    labels = [words[each] for each in truth]
    pd.DataFrame({"x": np.arange(61) / 2, "y": [*labels, "NA"]}).to_csv("rows.csv", index=False)
    train(name := unique_name(), f"--algorithm cart --positive-class {words[1]}", target="y", file="rows.csv")
    expected = repr([*truth, True])
    readers = {"csv": pl.read_csv, "jsonl": pl.read_ndjson, "json": pl.read_json, "parquet": pl.read_parquet}
    for suffix, read in readers.items():
        hedgerow("predict", name, "rows.csv", "-o", f"out.{suffix}")
        assert repr(read(f"out.{suffix}")["prediction"].to_list()) == expected
    printed = hedgerow("predict", name, "rows.csv", "--json").json["predictions"]
    with Client() as client:
        assert repr(client.predict(name, "rows.csv").predictions.tolist()) == expected
    assert repr([row["prediction"] for row in printed]) == expected
    assert hedgerow("compare", name, 1, 1, "rows.csv", "--json").json["scores"]["accuracy"] == [1, 1]


def test_emptied_and_rescaled_columns_are_named_once_whatever_the_blocks(hedgerow, penguins, monkeypatch):
    changed = TABLE.assign(sex=None, body_mass_g=TABLE["body_mass_g"] / 100, bill_depth_mm=TABLE["bill_depth_mm"] * 100)
    changed.to_csv("changed.csv", index=False)
    for block_bytes in (1 << 20, 3000):
        monkeypatch.setattr("hedgerow_services.files.formats.delimited.FIRST_BLOCK_BYTES", block_bytes)
        monkeypatch.setattr("hedgerow_services.files.formats.delimited.BLOCK_BYTES", block_bytes)
        assert hedgerow("predict", penguins, PENGUINS).err == ""
        result = hedgerow("predict", penguins, "changed.csv", "--json")
        said = ["'bill_depth_mm' is far larger", "'body_mass_g' is far smaller", "'sex' is empty"]
        assert len(result.json["notes"]) == 3 and all(words in result.err for words in said)
        with Client() as client:
            assert client.predict(penguins, "changed.csv").notes == result.json["notes"]


def test_each_json_line_is_matched_by_its_own_keys(hedgerow, penguins):
    rows = TABLE.dropna()[::40].to_dict("records")
    Path("plain.jsonl").write_text("\n".join(map(json.dumps, rows)))
    rows[1::2] = [{key.upper(): cell for key, cell in row.items()} for row in rows[1::2]]
    rows[0]["sx"] = rows[0].pop("sex")
    Path("mixed.jsonl").write_text("\n".join(map(json.dumps, rows)))
    plain, mixed = (hedgerow("predict", penguins, file, "--json").json for file in ("plain.jsonl", "mixed.jsonl"))
    assert mixed["predictions"] == plain["predictions"]
    assert (plain["notes"], mixed["notes"]) == ([], ["column 'sex': 1 line(s) lack this key, read as missing"])


def test_columns_that_a_spec_ignores_are_uploaded_from_neither_file(train, stack):
    for file, rows in (("a.csv", TABLE[::2]), ("b.csv", TABLE[1::2])):
        rows.assign(ssn="078-05-1120").to_csv(file, index=False)
    Path("job.toml").write_text('algorithm = "cart"\nignore = ["ssn", "sex"]\nvalidation = "b.csv"\n')
    spec = train(unique_name(), "--spec job.toml --json", file="a.csv").json["spec"]
    for role in ("dataset", "validation"):
        assert stack.store.datasets.get(spec[role]).columns == list(TABLE.drop(columns="sex"))


@pytest.mark.parametrize(
    "arguments",
    [
        *(["export", "-o", name] for name in ("m.PKL", "m.json", "m.hedgerow.gz")),
        ["report", "-o", "m.pdf"],
        ["predict", PENGUINS, "-o", "m.xlsx"],
    ],
    ids=lambda arguments: arguments[-1],
)
def test_a_name_that_promises_another_format_is_refused(hedgerow, penguins, arguments):
    assert "cannot write a ." in hedgerow(arguments[0], penguins, *arguments[1:], status=1).err
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["m", "m.hedgerow", "m.v2", "m-1.0", "m.bak"])
def test_a_model_is_exported_under_any_name_that_promises_nothing_else(hedgerow, penguins, name):
    assert hedgerow("export", penguins, "-o", name).out.strip() == name and Path(name).stat().st_size
