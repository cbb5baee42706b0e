"""The commands, against a real stack."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import accuracy_score, log_loss

from hedgerow import load
from hedgerow_services import Client
from hedgerow_services.cli.processes import PENGUINS

TABLE = pd.read_csv(PENGUINS)
PROBABILITIES = ["probability_Adelie", "probability_Chinstrap", "probability_Gentoo"]


def test_a_file_gets_the_same_answers_by_command_library_and_grpc(hedgerow, train, name):
    printed = train(name, "--set n_estimators=30").out
    assert "classification of 'species' on 344 rows" in printed and f"{name}@1 is live" in printed
    assert ["island", "category", "Biscoe,", "Dream,", "Torgersen"] in map(str.split, printed.splitlines())
    answers = hedgerow("predict", name, PENGUINS).frame
    assert list(answers) == ["prediction", *PROBABILITIES]
    assert (answers["prediction"] == TABLE["species"]).mean() > 0.98
    library = load(hedgerow("export", name).out.strip())
    as_text = pd.read_csv(PENGUINS, dtype=str, keep_default_na=False)
    with Client() as client:
        for probabilities in (library.predict_proba(as_text), client.predict(name, as_text).probabilities):
            assert_allclose(answers[PROBABILITIES], probabilities, atol=1e-12)
        assert client.predict(name, PENGUINS).predictions.tolist() == answers["prediction"].tolist()


def test_an_untidy_file_trains_the_same_model_and_train_says_what_it_did(hedgerow, train, name):
    untidy = pd.concat([TABLE, TABLE[:2].assign(species=None)], ignore_index=True)
    untidy.insert(0, "Id", np.arange(len(untidy)) + 500)
    untidy.loc[0, "island"] = " TORGERSEN"
    Path("untidy.csv").write_text("Penguins\n" + untidy.to_csv(sep=";", decimal=",", index=False), encoding="utf-16")
    train(name, "--algorithm cart")
    second = train(name, "--algorithm cart", file="untidy.csv")
    for said in ("took row 2 as the header", "skipped 2 rows", "left out column 'Id'", "merged ' TORGERSEN'"):
        assert said in second.err
    assert "is not live yet" in second.out
    assert hedgerow("show", f"{name}@2", "--json").json["tree"] == hedgerow("show", name, "--json").json["tree"]


def test_predict_keeps_order_carries_columns_and_writes_each_format(hedgerow, penguins, monkeypatch):
    monkeypatch.setattr("hedgerow_services.files.formats.delimited.FIRST_BLOCK_BYTES", 3000)
    monkeypatch.setattr("hedgerow_services.files.formats.delimited.BLOCK_BYTES", 3000)
    tags = ["=1+1", *(f"{row:05}" for row in range(1, len(TABLE)))]
    TABLE.assign(tag=tags, island=["Atlantis", *TABLE["island"][1:]]).iloc[:, ::-1].to_csv("new.csv", index=False)
    result = hedgerow("predict", penguins, "new.csv", "--keep", "tag,species")
    assert [row["tag"] for row in result.rows] == ["'=1+1", *tags[1:]] and "column 'island': 1 row(s)" in result.err
    assert np.mean([row["species"] == row["prediction"] for row in result.rows]) > 0.98
    expected = hedgerow("predict", penguins, "new.csv", "--keep", "tag", "--json").json["predictions"]
    assert [row["tag"] for row in expected] == tags
    for output, read in (("out.jsonl", pl.read_ndjson), ("out.parquet", pl.read_parquet)):
        assert hedgerow("predict", penguins, "new.csv", "--keep", "tag", "-o", output, "--json").json["rows"] == 344
        assert read(output).to_dicts() == expected
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("new.csv").read_bytes())))
    assert hedgerow("predict", penguins, "-", "--keep", "tag,species").out == result.out


def test_contributions_add_up_and_intervals_hold_the_prediction(hedgerow, train, name):
    assert train(name, "--set n_estimators=10 --json", target="body_mass_g").json["task"] == "regression"
    answers = hedgerow("predict", name, PENGUINS, "--explain", "--interval", "0.9").frame
    assert_allclose(answers["base"] + answers.filter(like="contribution_").sum(axis=1), answers["prediction"], 1e-5)
    assert answers["prediction"].between(answers["lower"], answers["upper"]).mean() > 0.95


def test_a_tree_is_shown_in_each_form_and_gives_its_paths_even_when_calibrated(hedgerow, train, name):
    train(name, "--algorithm cart --set max_depth=1 --calibrate")
    test = "flipper_length_mm <= 206.5"
    assert test in hedgerow("show", name).out and test in hedgerow("show", name, "--tree", "rules").out
    assert hedgerow("show", name, "--tree", "dot").out.startswith("digraph")
    assert hedgerow("predict", name, PENGUINS, "--paths").rows[0]["path"] == test


def test_versions_are_compared_promoted_rolled_back_and_deleted(hedgerow, report_text, train, name):
    train(name, "--algorithm cart --set max_depth=1")
    train(name, "--algorithm cart --set max_depth=3")
    old, new = (hedgerow("predict", f"{name}@{version}", PENGUINS).frame for version in (1, 2))
    found = hedgerow("compare", name, 1, 2, PENGUINS, "--json").json
    assert found["changed"] == (old["prediction"] != new["prediction"]).sum() > 0
    assert_allclose(
        found["scores"]["accuracy"], [accuracy_score(TABLE["species"], a["prediction"]) for a in (old, new)]
    )
    assert_allclose(found["scores"]["log_loss"][0], log_loss(TABLE["species"], old[PROBABILITIES]), 1e-5)
    assert f"{found['changed']} of 344 answers changed" in hedgerow("compare", name, "live", 2, PENGUINS).out
    hedgerow("promote", name, 2)
    assert hedgerow("predict", name, PENGUINS).frame.equals(new)
    hedgerow("delete", f"{name}@2", status=1)
    assert hedgerow("rollback", name, "--json").json["version"] == 1
    assert [change["version"] for change in hedgerow("history", name, "--json").json][-2:] == [2, 1]
    hedgerow("export", f"{name}@2", "-o", "saved")
    hedgerow("delete", f"{name}@2")
    assert hedgerow("import", "saved", name, "--promote", "--json").json["version"] == 3
    [listed] = [model for model in hedgerow("models", "--json").json if model["model"] == name]
    assert (listed["versions"], listed["aliases"]) == ([1, 3], {"live": 3})
    assert "The tree" in report_text(name)


def test_promote_shows_a_change_of_columns_and_needs_force(hedgerow, train, name):
    train(name, "--algorithm cart --ignore island")
    train(name, "--algorithm cart")
    assert "island" in hedgerow("promote", name, 2, status=1).err
    assert hedgerow("promote", name, 2, "--force", "--json").json["previous"] == 1


def test_members_are_named_on_the_command_line_or_in_a_spec(hedgerow, train, name):
    Path("job.toml").write_text(
        'algorithm = "voting"\nseed = 3\n[parameters]\nestimators = [{algorithm = "cart", max_depth = 2}, "c45"]\n'
    )
    train(name, "--spec job.toml --seed 4")
    train(name, "--algorithm bagging --set estimator=cart --set estimator.max_depth=2 --set n_estimators=3")
    voting, bagging = (hedgerow("show", f"{name}@{version}", "--json").json for version in (1, 2))
    members = [(member["algorithm"], member["max_depth"]) for member in voting["parameters"]["estimators"]]
    assert members == [("cart", 2), ("c45", None)] and voting["seed"] == 4
    assert bagging["parameters"]["estimator"]["max_depth"] == 2


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--group island", "by group"),
        ("--time day", "by time"),
        ("--validation held.csv --weight w", "Scored on validation rows (86 rows)"),
        ("--grid max_depth=1,3 --metric accuracy", "Leaderboard:"),
        ("--categorical w --ignore day,sex", "category  1, 2"),
    ],
)
def test_options_reach_the_job(options, said, train, name):
    table = TABLE.assign(day=pd.date_range("2024-01-01", periods=len(TABLE)), w=1 + TABLE.index % 2)
    table.drop(table.index[::4]).to_csv("fitted.csv", index=False)
    table[::4].to_csv("held.csv", index=False)
    assert said in train(name, f"--algorithm cart {options}", file="fitted.csv").out


def test_a_detached_job_can_be_listed_and_followed(hedgerow, train, name):
    job = train(name, "--algorithm cart --detach").out.strip()
    ended = hedgerow("job", job, "--wait", "--json").json
    assert [ended[key] for key in ("job", "state", "model", "version")] == [job, "succeeded", name, 1]
    late = hedgerow("cancel", job, "--json")
    assert job in hedgerow("jobs").out and late.json["state"] == "succeeded" and "nothing was cancelled" in late.err


def test_a_model_without_a_live_version_says_what_to_do(hedgerow, train, name):
    train(name, "--algorithm cart")
    hedgerow("delete", name, "--alias", "live")
    assert f"no live version: promote one, or name one such as {name}@1" in hedgerow("show", name, status=1).err


def test_an_output_that_cannot_be_written_is_named_as_given(hedgerow, penguins):
    assert "absent/model: No such file" in hedgerow("export", penguins, "-o", "absent/model", status=1).err


def test_a_job_that_fails_fails_the_command(train, name):
    failed = train(name, "--algorithm cart --weight island --json", status=1).json
    assert failed["state"] == "failed" and "island" in failed["error"]


def test_libsvm_rows_stay_sparse_through_the_job_and_serving(hedgerow, report_text, train, name):
    """Dense, these rows would take 16 GB."""
    lines = (f"{row % 2} {1 + row % 2}:1 {1_000_000 - row}:0.5\n" for row in range(2000))
    Path("wide.svm").write_text("".join(lines))
    hedgerow("train", "wide.svm", "--name", name, "--algorithm", "linear-svm", "--folds", 2)
    assert [row["prediction"] for row in hedgerow("predict", name, "wide.svm").rows] == ["0", "1"] * 1000
    assert "Decision boundary" in report_text(name)


def test_a_report_needs_only_what_the_job_stored(hedgerow, train, name, stack):
    job = train(name, "--algorithm svm --folds 2 --json").json
    with stack.store.connection.client() as redis:
        assert redis.delete(*redis.keys(f"*{job['spec']['dataset']}*"))
    hedgerow("report", name, "-o", "page.html", "--columns", "bill_length_mm,BILL_DEPTH_MM")
    page = Path("page.html").read_text(encoding="utf-8")
    assert all(title in page for title in ("Confusion matrix", "Permutation importance", "Decision boundary"))
    assert "body_mass_g" in hedgerow("report", name, "--columns", "island,sex", status=1).err
    misspelt = hedgerow("report", name, "--columns", "bill_length_mm,body_mas", status=1).err
    assert "unknown column 'body_mas'; did you mean 'body_mass_g'?" in misspelt
    assert "unknown" not in hedgerow("report", name, "--columns", "bill_length_mm,sex", status=1).err


@pytest.mark.parametrize(
    ("options", "nearest"),
    [
        ("--ignore iland", "'island'"),
        ("--set n_estimator=3", "'n_estimators'"),
        ("--algorithm forrest", "'forest'"),
        ("--metric acuracy", "'accuracy'"),
    ],
)
def test_a_wrong_name_gets_one_line_with_the_nearest_and_queues_nothing(options, nearest, hedgerow, train, name):
    result = train(name, f"{options} --json", status=1)
    assert result.err.splitlines()[-1] == f"error: {result.json['error']}" and nearest in result.json["error"]
    assert name not in json.dumps(hedgerow("jobs", "--json").json)


@pytest.mark.parametrize(("command", "nearest"), [("trian a.csv --name a", "train"), ("imp", "import")])
def test_an_unknown_command_gets_the_nearest(command, nearest, hedgerow):
    assert f"did you mean {nearest!r}?" in hedgerow(*command.split(), status=2).err


def test_a_missing_target_names_the_file(hedgerow, name):
    error = hedgerow("train", PENGUINS, "--name", name, "--target", "specis", status=1).err
    assert f"{PENGUINS}: --target: unknown column 'specis'; did you mean 'species'?" in error


def test_an_error_in_predicting_names_its_cause_and_leaves_no_output(hedgerow, penguins):
    assert f"did you mean {penguins!r}" in hedgerow("predict", penguins + "x", PENGUINS, status=1).err
    assert "absent.csv: No such file" in hedgerow("predict", penguins, "absent.csv", status=1).err
    TABLE.drop(columns="sex").to_csv("narrow.csv", index=False)
    for command in (
        ["predict", penguins, "narrow.csv", "-o", "out.csv"],
        ["compare", penguins, "1", "live", "narrow.csv"],
    ):
        assert f"{penguins}@1 cannot answer narrow.csv: missing column 'sex'" in hedgerow(*command, status=1).err
    assert [path.name for path in Path().iterdir()] == ["narrow.csv"]
    assert "--keep" in hedgerow("predict", penguins, PENGUINS, "--kep", "a", status=2).err


@pytest.mark.parametrize("source", ["rows.csv", "r*.csv", ".", "file://rows.csv"])
def test_answers_never_replace_the_rows_that_they_answer(hedgerow, penguins, tmp_path, source):
    Path("rows.csv").write_bytes(PENGUINS.read_bytes())
    error = hedgerow("predict", penguins, PENGUINS, source, "-o", tmp_path / "rows.csv", status=1).err
    assert "would replace" in error and Path("rows.csv").read_bytes() == PENGUINS.read_bytes()


def test_an_argument_that_is_not_utf_8_or_a_name_with_a_version_gets_one_line(hedgerow, penguins):
    assert "'caf\\udce9' is not valid" in hedgerow("annotate", penguins, "--note", "caf\udce9", status=1).err
    for command in (["promote", "m@2", 2], ["compare", "m@2", 1, 2, PENGUINS]):
        assert "'m@2' cannot name a model" in hedgerow(*command, status=1).err


def test_algorithms_lists_parameters_with_their_defaults(hedgerow):
    assert {"forest", "svm", "auto"} <= hedgerow("algorithms", "--json").json.keys()
    assert hedgerow("algorithms", "svm", "--json").json["regression"]["C"] == 1
    assert "--time-budget" in hedgerow("algorithms", "auto").out


def test_names_that_the_terminal_cannot_show_are_escaped(hedgerow, train, name, monkeypatch):
    TABLE.replace("Adelie", "阿德利").to_csv("renamed.csv", index=False)
    train(name, "--algorithm cart", file="renamed.csv")
    terminal = io.TextIOWrapper(io.BytesIO(), encoding="latin-1", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        hedgerow("show", name)
    assert "阿德利".encode("unicode_escape") in terminal.buffer.getvalue()
