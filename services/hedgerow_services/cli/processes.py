"""Commands that run the services."""

import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from hedgerow_services.cli.display import conclude, note, table
from hedgerow_services.cli.shared_options import AsJson

PENGUINS = Path(__file__).with_name("penguins.csv")
PENGUINS_CREDIT = "Palmer penguins: K. Gorman and the Palmer Station LTER; published by Horst, Hill and Gorman (CC0)"

_DEMO_STRIDE = 45


def up(*, port: int | None = None, http_port: int | None = None, as_json: AsJson = False) -> None:
    """Run a private Redis, a worker and a server until Ctrl-C, with the data kept in HEDGEROW_HOME.

    Parameters
    ----------
    port
        The gRPC port; 0 for any free one.
    http_port
        The HTTP port; 0 for any free one. Without it or HEDGEROW_HTTP_PORT, 8051 if that is free.
    """
    from hedgerow_services.local.stack import run_up
    from hedgerow_services.settings import Settings

    settings = Settings() if http_port is None else Settings(http_port=http_port)
    home = str(settings.home)
    run_up(settings, port, lambda address, http: _started(as_json, role="up", address=address, http=http, home=home))


def serve(
    *,
    port: int | None = None,
    http_port: int | None = None,
    host: str | None = None,
    processes: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Run the server against HEDGEROW_REDIS_URL.

    Parameters
    ----------
    port
        The gRPC port.
    http_port
        The HTTP port. Without it or HEDGEROW_HTTP_PORT, the server has none.
    host
        The host to listen on, such as 0.0.0.0. Any but loopback needs HEDGEROW_TOKEN.
    processes
        How many processes share the ports. One answers small calls on one core.
    """
    from hedgerow_services.serving.process.serve import serve as run_server

    run_server(host, port, processes, http_port)
    conclude(as_json, {"role": "serve", "state": "stopped"})


def worker(*, as_json: AsJson = False) -> None:
    """Run a training worker against HEDGEROW_REDIS_URL."""
    from hedgerow_services.settings import Settings
    from hedgerow_services.training.worker import run_worker

    run_worker(Settings())
    conclude(as_json, {"role": "worker", "state": "stopped"})


def _started(as_json: bool, **facts: str) -> None:
    conclude(as_json, facts)
    sys.stdout.flush()


def demo(*, as_json: AsJson = False) -> None:
    """Start a temporary stack, train a model on a table of penguins, and print some of its predictions."""
    from hedgerow.data.table import Table, to_text
    from hedgerow_services import Client
    from hedgerow_services.cli.job_options import JobOptions
    from hedgerow_services.cli.train import run_training
    from hedgerow_services.files import read_table
    from hedgerow_services.local.stack import running_stack
    from hedgerow_services.serving.settings import ServerSettings

    note(PENGUINS_CREDIT, "starting Redis, a worker and a server; the first run also compiles the algorithms")
    rows = read_table(PENGUINS).rows.take(slice(0, None, _DEMO_STRIDE))
    assert isinstance(rows, Table)
    # Made without reading the environment, which may be set for another server.
    quiet = partial(ServerSettings.model_construct, warm_up=False, log_level="WARNING")
    with (
        TemporaryDirectory(prefix="hedgerow-") as home,
        running_stack(quiet(home=Path(home)), port=0) as address,
        Client(address, tls=False) as client,
    ):
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            run_training(client, str(PENGUINS), "penguins", "species", JobOptions())
        job, answer = client.jobs(1)[0], client.predict("penguins", rows)
    assert answer.probabilities is not None
    species = to_text(rows.columns["species"])
    header = ["species", "prediction", "probability"]
    actual = [species.values[code] for code in species.codes]
    answers = list(zip(actual, answer.predictions.tolist(), answer.probabilities.max(axis=1).tolist(), strict=True))
    conclude(
        as_json,
        job.model_dump(include={"job", "state", "model", "version"})
        | {"predictions": [dict(zip(header, row, strict=True)) for row in answers]},
        *("", "Predictions over gRPC for some of the training rows:", *table(header, answers), ""),
        "Next: `hedgerow up`, and in another terminal `hedgerow train FILE --target COLUMN --name NAME`.",
    )
