"""A real server for a forked process. It sends its counts to the store without keeping a test waiting."""

import os
import tempfile

import hedgerow_services.serving.console.application
import hedgerow_services.serving.http.server
import hedgerow_services.serving.process.serving_process  # noqa: F401
from hedgerow_services.serving.process.serve import serve
from hedgerow_services.serving.runtime import traffic


def main(environment, log_file):
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(log_file, os.O_WRONLY | os.O_APPEND), 2)
    tempfile.tempdir, traffic.MERGE_SECONDS = None, 0.1
    serve()
