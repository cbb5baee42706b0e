"""The training form shows what the job will do."""

from hedgerow_services.console_tasks.tables import preview
from hedgerow_services.serving.console.forms import column_options


def previewed(path, **form):
    return preview({"path": str(path), "name": path.name}, {}, column_options(form), form["target"])


def test_the_classes_of_a_classification_are_read_as_written(tmp_path):
    (path := tmp_path / "rows.csv").write_text(
        "x,y\n" + "".join(f"{row / 2},2.1{'0' * (row % 2)}\n" for row in range(40))
    )
    assert dict(previewed(path, target="y", task="classification")["outcome"]["classes"]) == {"2.1": 0.5, "2.10": 0.5}


def test_the_weights_of_an_arff_file_are_no_input(tmp_path):
    rows = "".join(f"{row / 2},{'ab'[row % 2]},{{{1 + row % 3}}}\n" for row in range(40))
    (path := tmp_path / "rows.arff").write_text("@relation r\n@attribute x numeric\n@attribute y {a,b}\n@data\n" + rows)
    assert [column["role"] for column in previewed(path, target="y")["columns"]] == ["input", "target", "weight"]


def test_a_closing_remark_is_skipped_as_the_job_skips_it(tmp_path):
    rows = "".join(f"{row / 2},{row % 3},{'ab'[row % 2]}\n" for row in range(200))
    (path := tmp_path / "rows.csv").write_text(f"x,n,y\n{rows}Source: the survey of March,,\n")
    found = previewed(path, target="y")
    assert (found["rows"], found["problem"]) == (200, "")
