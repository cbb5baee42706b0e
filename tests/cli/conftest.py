import csv
import io
import json
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from hedgerow_services import Client
from hedgerow_services.cli.app import run
from hedgerow_services.cli.processes import PENGUINS
from tests.support.servers import unique_name


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def frame(self):
        return pd.read_csv(io.StringIO(self.out))


@pytest.fixture
def hedgerow(stack, monkeypatch, capsys, tmp_path):
    """Runs a command in this process, in an empty folder, and requires the given exit status."""
    monkeypatch.setenv("HEDGEROW_ADDRESS", stack.address)
    monkeypatch.delenv("HEDGEROW_TOKEN", raising=False)
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        result = Result(run(list(map(str, arguments))), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return command


@pytest.fixture
def name():
    return unique_name()


@pytest.fixture
def train(hedgerow):
    """Trains on the penguins, with the options given as one string."""

    def command(name, options="", target="species", file=PENGUINS, status=0):
        return hedgerow("train", file, "--target", target, "--name", name, *options.split(), status=status)

    return command


@pytest.fixture(scope="session")
def penguins(stack):
    """The name of a tree that tells the species. Tests only read it."""
    with Client(stack.address) as client:
        return client.train(PENGUINS, "species", unique_name(), algorithm="cart").model


@pytest.fixture
def report_text(hedgerow, monkeypatch):
    """Writes a report and reads it. Its charts are left empty, since drawing them takes a second."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, file, **__: file.write("<svg></svg>"))
    return lambda model: Path(hedgerow("report", model).out.strip()).read_text(encoding="utf-8")
