"""The commands of docs/grpc.md, run as they are written."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from hedgerow_services import Client
from hedgerow_services.cli.processes import PENGUINS

PAGE = Path(__file__).parents[3] / "docs" / "grpc.md"


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl")
def test_the_grpcurl_examples_work(stack):
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL))
    predict, explain, signature, models, submit, watch = re.split(r"^(?=grpcurl)", script, flags=re.MULTILINE)[1:]

    def run(command, identifier=""):
        command = command.replace("127.0.0.1:50051", stack.address).replace('"ID"', f'"{identifier}"')
        command = command.replace('"penguins"', '"by-grpcurl"')
        return subprocess.run(command, shell=True, capture_output=True, text=True, check=True).stdout

    with Client(stack.address) as client:
        job = json.loads(run(submit, client.upload(PENGUINS).dataset))["job"]
    assert '"state": "succeeded"' in run(watch, job)
    reply = json.loads(run(predict))
    [answer] = reply["answers"]
    assert (answer["text"], reply["classes"]["texts"][2], reply["version"]) == ("Gentoo", "Gentoo", 1)
    [explained] = json.loads(run(explain))["answers"]
    totals = [share["base"] + sum(share["values"]) for share in explained["contributions"]]
    assert totals == pytest.approx(explained["probabilities"], abs=1e-5)
    assert json.loads(run(signature))["extras"] == ["contributions"]
    assert "by-grpcurl" in [model["model"] for model in json.loads(run(models))["models"]]
