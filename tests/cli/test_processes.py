"""What shows only in a process of its own: a terminal, and the demo."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

from hedgerow_services.cli.display import table
from hedgerow_services.cli.processes import PENGUINS

COMMAND = ["-m", "hedgerow_services"]


def test_a_terminal_gets_a_progress_bar_and_standard_output_stays_json(stack):
    ours, theirs = pty.openpty()
    options = ["--target", "species", "--name", "on-a-terminal", "--algorithm", "cart", "--json"]
    command, environment = (
        [sys.executable, *COMMAND, "train", PENGUINS, *options],
        stack.environment | {"TERM": "xterm"},
    )
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:  # Linux ends a terminal with an error
            while chunk := terminal.read(4096):
                shown += chunk
        assert json.load(process.stdout)["state"] == "succeeded"
    assert "━" in shown.decode()


def test_the_demo_trains_predicts_and_keeps_nothing(tmp_path):
    home = tmp_path / "home"
    environment = os.environ | {"HEDGEROW_HOME": str(home)}
    environment |= {"HEDGEROW_TLS": "true", "HEDGEROW_TLS_CERT": "absent.pem"}  # as if set for another server
    result = subprocess.run([sys.executable, *COMMAND, "demo", "--json"], env=environment, stdout=subprocess.PIPE)
    answers = json.loads(result.stdout)["predictions"]
    assert result.returncode == 0 and not home.exists()
    assert len(answers) > 5 and all(row["species"] == row["prediction"] for row in answers)


def test_a_users_text_cannot_steer_the_terminal_and_wide_letters_line_up():
    assert table(["name", "n"], [["色泽", 1], ["\x1b[2J", 2]]) == ["name     n", "色泽     1", "\\x1b[2J  2"]
