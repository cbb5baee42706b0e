"""Putting load on a server: h2load for rates, and a Python caller for latencies."""

import re
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np

from benchmarks.servers import TOKEN


class Call(NamedTuple):
    address: str
    path: str
    request: bytes

    @contextmanager
    def opened(self) -> Iterator[grpc.UnaryUnaryMultiCallable]:
        with grpc.insecure_channel(self.address) as channel:
            yield channel.unary_unary(self.path)

    def latencies(self, count: int) -> list[float]:
        """Of calls made one after another, in microseconds. Messages are neither encoded nor decoded."""
        times, metadata = [], [("authorization", f"Bearer {TOKEN}")]
        with self.opened() as call:
            for _ in range(count + 1):
                start = time.perf_counter()
                call(self.request, metadata=metadata)
                times.append(1e6 * (time.perf_counter() - start))
        return times[1:]  # the first made the connection


class Load(NamedTuple):
    per_second: float  # messages
    median_us: float  # of a call


def h2load(call: Call, count: int, connections: int = 4, in_flight: int = 8, stream_path: str = "") -> Load:
    """`count` messages as unary calls, or else all on one stream."""
    with call.opened() as once:
        reply_size = len(once(call.request, metadata=[("authorization", f"Bearer {TOKEN}")]))
    frame = struct.pack(">BI", 0, len(call.request)) + call.request
    with tempfile.TemporaryDirectory() as folder:
        body, log = Path(folder, "body"), Path(folder, "log")
        body.write_bytes(frame * count if stream_path else frame)
        shape = ["-n1"] if stream_path else [f"-n{count}", f"-c{connections}", f"-m{in_flight}"]
        headers = ["content-type: application/grpc", "te: trailers", f"authorization: Bearer {TOKEN}"]
        command = ["h2load", *shape, "-d", body, f"--log-file={log}", *(f"--header={line}" for line in headers)]
        url = f"http://{call.address}{stream_path or call.path}"
        report = subprocess.run([*command, url], capture_output=True, text=True, check=True).stdout
        starts, durations = np.loadtxt(log, usecols=(0, 2), ndmin=2).T
    # h2load does not read gRPC statuses, but a failed call has no body. MLServer's reply has an id of fixed length.
    received = int(re.findall(r"\((\d+)\) data", report)[0])
    if received != count * (5 + reply_size):
        raise RuntimeError(f"some calls to {url} failed:\n{report}")
    return Load(1e6 * count / ((starts + durations).max() - starts.min()), float(np.median(durations)))
