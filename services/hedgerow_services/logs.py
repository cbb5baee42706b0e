"""Logs as one JSON object per line on standard error."""

import json
import logging
import traceback
from datetime import UTC, datetime
from pathlib import Path

_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class JsonFormatter(logging.Formatter):
    """Each item of a record's `extra` is a field. An exception's text may quote a row, so only its type is kept."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "event": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD_ATTRIBUTES},
        }
        if record.exc_info and (error := record.exc_info[1]):
            entry["error"] = type(error).__name__
            for frame in traceback.extract_tb(error.__traceback__)[-1:]:
                entry["at"] = f"{Path(frame.filename).name}:{frame.lineno}"
        return json.dumps(entry, default=str)


def configure_logs(level: str = "INFO") -> None:
    """Send Hedgerow's records from `level` up, and other libraries' warnings, through `JsonFormatter`."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("hedgerow_services").setLevel(level)
    logging.captureWarnings(True)
