"""A real PostgreSQL, S3-compatible store and HTTPS server on loopback. A test skips if its program is absent."""

import json
import os
import pwd
import shutil
import signal
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import trustme

from tests.support.processes import eventually, free_port

PASSWORD = "hunter2-s3cret"


def program(name):
    folders = [os.environ.get(variable, "") for variable in ("HEDGEROW_TEST_PROGRAM_FOLDERS", "PATH")]
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(f"{name} is not installed")


@contextmanager
def running(command, stop_signal, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(stop_signal)


def succeeds(process, attempt, error):
    assert process.poll() is None, "the server stopped while starting"
    try:
        attempt()
    except error:
        return False
    return True


@contextmanager
def started_postgresql():
    """Its address. PostgreSQL refuses to run as root, so there it runs as nobody."""
    psycopg = pytest.importorskip("psycopg")
    initdb = Path(program("initdb")).resolve()
    with TemporaryDirectory() as folder:
        user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        (password_file := Path(folder, "password")).write_text(PASSWORD)
        for path in (folder, password_file) if user else ():
            shutil.chown(path, user)
        login = ["--username=reader", f"--pwfile={password_file}", "--auth=scram-sha-256"]
        command = [initdb, *login, "--no-sync", "--no-locale", "--encoding=UTF8", "data"]
        subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)
        port = free_port()
        address = f"postgresql://reader:{PASSWORD}@127.0.0.1:{port}/postgres"
        command = [initdb.with_name("postgres"), "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with running(command, signal.SIGINT, cwd=folder, user=user) as process:
            eventually(lambda: succeeds(process, lambda: psycopg.connect(address).close(), psycopg.OperationalError))
            yield address


@contextmanager
def started_s3(folder):
    """A client of a store with the bucket "tables". The environment names only this store and its own keys."""
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    weed = program("weed")
    identity = {"name": "reader", "credentials": [{"accessKey": "test-key", "secretKey": PASSWORD}]}
    (folder / "s3.json").write_text(
        json.dumps({"identities": [identity | {"actions": ["Admin", "Read", "Write", "List"]}]})
    )
    services = [f"{each}.port{kind}" for each in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = {name: free_port() for name in services}
    command = [weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3"]
    command += ["-s3.config=s3.json", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.raftHashicorp"]
    command += ["-master.volumeSizeLimitMB=8", "-volume.max=30", "-filer.localSocket=filer", "-s3.localSocket=s3"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": "test-key",
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        with running(command, signal.SIGKILL, cwd=folder) as process:
            store, errors = boto3.Session().client("s3"), (BotoCoreError, ClientError)
            eventually(lambda: succeeds(process, lambda: store.create_bucket(Bucket="tables"), errors))
            eventually(
                lambda: succeeds(process, lambda: store.put_object(Bucket="tables", Key="up", Body=b"1"), errors)
            )
            yield store


@contextmanager
def started_https(handler, folder):
    """Its address, with SSL_CERT_FILE naming its authority."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(folder / "authority.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(folder / "authority.pem"))
        patch.setenv("no_proxy", "127.0.0.1")
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
