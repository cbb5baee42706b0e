"""The examples in the README and in the guides run as they stand."""

import io
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import trustme
from sklearn.datasets import load_iris
from sklearn.neighbors import NearestCentroid

import hedgerow
from hedgerow import catalogue
from hedgerow.model_file import dumps, loads
from hedgerow_services import Client
from hedgerow_services.cli import app
from hedgerow_services.serving.settings import ServerSettings
from tests.support.processes import eventually, free_port

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """Puts this process in a reader's clone, with Hedgerow installed."""
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def bash(block):
    return subprocess.check_output(["bash", "-e", "-c", block], text=True)


def command_in_this_process(line):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), write_through=True)) as out:
        assert app.run(shlex.split(line)[1:]) == 0, line
    return out.buffer.getvalue().decode()


@pytest.fixture
def shell(stack, clone, monkeypatch):
    """What runs a block of commands, with the shared stack in place of `hedgerow up`.

    A block that holds only Hedgerow's commands runs in this process, unless `in_bash`, to save starting Python.
    """
    for name, value in stack.settings.as_environment().items():
        monkeypatch.setenv(name, value)

    def run(block, in_bash=False):
        block = re.sub(r"^hedgerow up\b.*\n", "", block, flags=re.MULTILINE)
        if in_bash or not re.fullmatch(r'(hedgerow [\w ./@,="-]+\n)*', block):
            return bash(block.replace("127.0.0.1:8051", f"127.0.0.1:{stack.http_port}"))
        return "".join(map(command_in_this_process, block.splitlines()))

    return run


def test_the_readme_leads_to_predictions(shell, capsys):
    _, answers, reply = (shell(block, in_bash=True) for block in blocks("README.md", "sh"))
    assert len(answers.splitlines()) == 345 and json.loads(reply)["predictions"] == ["Gentoo"]
    for block, expected in zip(blocks("README.md", "python"), (["Gentoo"], ["Adelie"] * 3), strict=True):
        exec(block, {})
        assert re.findall(r"\w+", capsys.readouterr().out) == expected
    for example, reply in zip(blocks("docs/http.md", "sh"), blocks("docs/http.md", "json"), strict=True):
        assert json.loads(shell(example)).keys() == json.loads(reply).keys()


def test_the_walkthrough_goes_as_it_says(shell):
    said = {}
    with Client() as client:
        for block in blocks("docs/walkthrough.md", "sh"):
            command = block.removeprefix("hedgerow ").split()[0]
            if command == "drift":
                eventually(lambda: client.drift("survey").drifted)
            said[command] = shell(block)
        by_species = {each.label: each.scores for each in client.evaluations("survey@1")[0].segments}
        changes = [(change.action, change.version) for change in client.history("survey")]
    [shown], reply = map(json.loads, blocks("docs/walkthrough.md", "json")), json.loads(said["curl"])
    assert reply == shown | {"probabilities": reply["probabilities"]}
    assert "survey@1 is live" in said["train"] and "Calibration" in Path("survey.html").read_text()
    assert re.search(r"species +unseen categories", said["drift"]) and re.search(r"body_mass_g +moved", said["drift"])
    accuracy = {name: each.value for name, scores in by_species.items() for each in scores if each.metric == "accuracy"}
    assert accuracy["Gentoo"] < 0.7 < accuracy["Adelie"] and "better than version 1" in said["retrain"]
    assert changes == [("promote", 1), ("canary", 2), ("end canary", 1), ("promote", 2), ("rollback", 1)]


def lightgbm_example():
    """The names that the guide's blocks of Python define."""
    names = {}
    exec("\n".join(blocks("docs/from-lightgbm.md", "python")), names)
    return names


def test_the_guide_from_lightgbm_serves_its_model_and_then_a_successor(shell):
    names = lightgbm_example()
    for block in blocks("docs/from-lightgbm.md", "sh"):
        shell(block)
    X, expected = names["X"], names["old"].predict(names["X"])
    assert pl.read_csv("answers.csv")["prediction"].to_list() == expected.tolist()
    assert np.mean(hedgerow.load("species.hedgerow").predict(X) == expected) > 0.98
    with Client() as client:
        assert client.describe("species").algorithm == "boosting" and client.describe("species").version == 2


def test_the_guide_from_lightgbm_names_real_parameters():
    from lightgbm.basic import _ConfigAliases

    table = (ROOT / "docs/from-lightgbm.md").read_text().partition("| Difference |")[2].partition("\n\n")[0]
    theirs, ours = zip(*(line.split("|")[1:3] for line in table.splitlines()[2:]), strict=True)
    known = {alias for aliases in _ConfigAliases._get_all_param_aliases().values() for alias in aliases}
    assert set(re.findall(r"`(\w+)", "".join(theirs))) - known == {"eval_set"}
    assert set(re.findall(r"`(\w+)", "".join(ours))) <= set(hedgerow.GradientBoostingRegressor().get_params())


def test_the_guide_from_mlflow_serves_a_model_under_its_alias(shell):
    exec(blocks("docs/from-mlflow.md", "python")[1], {"model": lightgbm_example()["old"]})
    [call] = blocks("docs/from-mlflow.md", "sh")
    assert json.loads(shell(call))["predictions"] == ["Gentoo"]


def test_the_guide_from_mlflow_loads_a_model_that_can_be_imported(clone, monkeypatch):
    mlflow, example, names = pytest.importorskip("mlflow"), lightgbm_example(), {}
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path('mlflow.db').absolute()}")
    mlflow.lightgbm.log_model(example["old"].booster_, registered_model_name="colony", pip_requirements=[])
    mlflow.MlflowClient().set_registered_model_alias("colony", "champion", "1")
    exec(blocks("docs/from-mlflow.md", "python")[0], names)
    imported = hedgerow.from_model(names["model"])
    np.testing.assert_allclose(imported.predict_proba(example["X"]), example["old"].predict_proba(example["X"]))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(port))) == 0


def test_the_guide_to_production_starts_a_server_with_the_metrics_of_its_alerts(clone, store, monkeypatch):
    """The server is on loopback and on the tests' Redis, in place of the guide's hosts."""
    make_tokens, check = blocks("docs/production.md", "sh")
    bash(make_tokens)
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path("cert.pem")
    certificate.private_key_pem.write_to_path("key.pem")
    authority.cert_pem.write_to_path("authority.pem")
    monkeypatch.setenv("CURL_CA_BUNDLE", "authority.pem")
    [listed] = blocks("docs/production.md", "ini")
    settings = dict(line.split("=") for line in listed.replace("/etc/hedgerow", str(Path.cwd())).splitlines())
    assert {name.removeprefix("HEDGEROW_").lower() for name in settings} <= set(ServerSettings.model_fields)
    grpc, http, metrics = (str(free_port()) for _ in range(3))
    local = store.settings.as_environment() | {name: value for name, value in settings.items() if "REDIS" not in name}
    local |= {"HEDGEROW_HOST": "127.0.0.1", "HEDGEROW_HTTP_PORT": http, "HEDGEROW_METRICS_PORT": metrics}
    check = check.replace("models.example.com:8051", f"127.0.0.1:{http}")
    with subprocess.Popen(["hedgerow", "serve", "--port", grpc], env=os.environ | local) as server:
        try:
            eventually(lambda: server.poll() is not None or is_listening(http))
            assert server.poll() is None
            eventually(lambda: subprocess.run(["bash", "-e", "-c", check], capture_output=True).returncode == 0)
            with pytest.raises(subprocess.CalledProcessError):
                bash(check.replace("cat token", "cat predict-token"))
            page = bash(f"curl http://127.0.0.1:{metrics}/metrics")
        finally:
            server.terminate()
    alerted = set(re.findall(r"hedgerow_\w+", (ROOT / "docs/production.md").read_text()))
    assert alerted and alerted <= set(re.findall(r"# TYPE (\w+)", page))


def test_the_librarys_examples_run(clone):
    names = {}
    exec("\n".join(blocks("docs/library.md", "python")), names)
    [grams] = hedgerow.load("mass.hedgerow").predict(names["row"])
    assert names["low"] < grams < names["high"] and (-names["scores"] < names["y"].std()).all()
    assert names["base"] + names["contributions"].sum() == pytest.approx(grams)


def test_the_table_of_algorithms_is_the_catalogue():
    lines = re.findall(r"^\| `([\w-]+)` \|.*?\|(.*?)\|", (ROOT / "docs/algorithms.md").read_text(), re.MULTILINE)
    assert {name: re.findall(r"\w+", classes) for name, classes in lines} == {
        name: [cls for cls in (each.classifier, each.regressor) if cls] for name, each in catalogue.ALGORITHMS.items()
    }


def test_the_guides_algorithm_joins_the_catalogue_ensembles_and_model_files(monkeypatch):
    monkeypatch.setattr(catalogue, "ALGORITHMS", dict(catalogue.ALGORITHMS))
    names = {"__name__": __name__}
    exec("\n".join(blocks("docs/contributing.md", "python")), names)
    monkeypatch.setattr(hedgerow, "NearestMean", names["NearestMean"], raising=False)
    X, y = load_iris(return_X_y=True)
    model = catalogue.build("voting", "classification", {"estimators": [{"algorithm": "nearest-mean", "sharpness": 2}]})
    assert np.array_equal(loads(dumps(model.fit(X, y))).predict(X), NearestCentroid().fit(X, y).predict(X))


@cache
def headings(page):
    """The anchors of a page's headings, as GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in headings(target)), f"{page.name}: {file}#{anchor}"
