"""From a stored version to a model that is checked, warm and ready to serve. All of it blocks."""

import json
import logging
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from hedgerow.memory import return_freed_memory, usable_memory
from hedgerow.model_file import loads
from hedgerow.monitoring.reference import Reference
from hedgerow_services.errors import HedgerowError, InputError, ModelFileError, UnavailableError
from hedgerow_services.probes import check_probes, probe_matrix
from hedgerow_services.serving.runtime import shared_arrays
from hedgerow_services.serving.runtime.errors import NoRoomForVersionError, VersionRefusedError
from hedgerow_services.serving.runtime.metrics import VersionCounts
from hedgerow_services.serving.runtime.served_model import ServedModel
from hedgerow_services.serving.runtime.warming import warm
from hedgerow_services.store.models import Models
from hedgerow_services.store.records import VersionRecord

_log = logging.getLogger(__name__)

_LEAST_COPIES = 2  # of a model file that loading holds at once: its chunks, and the chunks joined


def load_version(
    store: Models, record: VersionRecord, counts: VersionCounts, shared_folder: Path | None, stopping: threading.Event
) -> ServedModel:
    """A refusal is recorded in the store under this host's name, and withdrawn when this host succeeds."""
    name, version, start = record.model, record.version, time.perf_counter()
    try:
        model = _checked_model(store, record, counts, shared_folder)
    except Exception as error:
        if stopping.is_set():  # a process that is exiting starts no threads, which is no fault of the version
            raise UnavailableError("the server is stopping") from None
        if isinstance(error, HedgerowError) and not isinstance(error, ModelFileError | InputError):
            raise  # the store is away, or the version has been deleted
        kind, reason = VersionRefusedError, f"loading it raised {type(error).__name__}"
        if isinstance(error, MemoryError):
            kind, reason = NoRoomForVersionError, "there is too little free memory to load it"
        elif isinstance(error, HedgerowError):
            reason = str(error)
        counts.refusals += 1
        _log.error("version refused", extra={"model": name, "version": version, "reason": reason}, exc_info=error)
        with suppress(HedgerowError):
            store.record_refusal(name, version, _refusal_prefix() + reason)
        raise kind(f"this server refuses {name}@{version}: {reason}") from None
    finally:
        return_freed_memory()
    with suppress(HedgerowError):
        refusal = store.get(name).refusals.get(version, "")
        store.record_load(name, version, withdraws_refusal=is_from_this_host(refusal))
    seconds = round(time.perf_counter() - start, 3)
    _log.info("version loaded", extra={"model": name, "version": version, "bytes": model.size, "seconds": seconds})
    return model


def load_reference(store: Models, model: ServedModel, record: VersionRecord) -> None:
    """Give a loaded version its reference, if it has one. No fault in that may keep it from answering."""
    try:
        content = store.reference(record)
        model.set_reference(record, Reference.from_json(content) if content else None)
    except (ModelFileError, ValueError, TypeError, LookupError) as error:
        _log.error("reference unusable", extra={"model": model.name, "version": model.version}, exc_info=error)
        model.set_reference(record, None)


def is_from_this_host(refusal: str) -> bool:
    return refusal.startswith(_refusal_prefix())


def _refusal_prefix() -> str:
    return f"{socket.gethostname()} refuses it: "


def _checked_model(
    store: Models, record: VersionRecord, counts: VersionCounts, shared_folder: Path | None
) -> ServedModel:
    if _LEAST_COPIES * record.size_bytes > usable_memory().available:
        raise MemoryError  # past a container's limit the kernel would not raise this, but kill the server
    estimator, probes = loads(store.content(record)), json.loads(store.probes(record))
    model = ServedModel(record, estimator, counts)
    load_reference(store, model, record)
    warm(model, rows := probe_matrix(estimator, probes))
    model.size = max(shared_arrays.array_bytes(estimator), record.size_bytes)
    if shared_folder is not None:
        try:
            shared_arrays.share(estimator, shared_folder)
        except OSError as error:  # the folder is full or gone, which is no fault of the version
            _log.warning("version not shared between processes", extra={"model": model.name, "reason": error.strerror})
    check_probes(estimator, probes)
    with suppress(InputError):
        estimator.predict_few_encoded(rows[:1])  # only now, for the shortcut that this makes holds on to the arrays
    return model
