"""The store's Lua script, joined from the files in `scripts/`, in a form that reads and a form that writes."""

import json
from importlib.resources import files

from hedgerow_services.store.permissions import OTHER_CALLS, SCRIPT_CALLS

READ_ONLY = frozenset(
    {
        *("check_permissions", "get_format"),
        "get_dataset",
        *("get_model", "list_models", "get_version", "history", "get_revision"),
        *("get_traffic", "latest_counts", "hour_counts", "evaluations"),
        *("get_job", "list_jobs", "count_jobs", "live_workers"),
        *("has_part", "finished_parts", "part_result", "backlog"),
        "has_session_ended",
    }
)
"""The operations that run under `no-writes`, and so go on while Redis refuses writes: when its disk is full, say."""

_FILES = ("prelude", "datasets", "models", "monitoring", "jobs", "parts", "refusals", "sessions", "dispatch")


def script_text(prefix: str, *, writes: bool) -> str:
    # allow-oom: a full Redis must still let jobs end and models be deleted, and must not stop a script midway.
    # `RedisConnection.require_room` guards what grows.
    header = [
        f"#!lua flags={'allow-oom' if writes else 'no-writes'}",
        f"local PREFIX, WRITES = '{prefix}', {json.dumps(writes)}",
        f"local SCRIPT_CALLS, OTHER_CALLS = {_as_lua(SCRIPT_CALLS, prefix)}, {_as_lua(OTHER_CALLS, prefix)}",
    ]
    folder = files(__package__) / "scripts"
    return "\n".join([*header, *((folder / f"{name}.lua").read_text() for name in _FILES)])


def _as_lua(calls: list[list[str]], prefix: str) -> str:
    """A Lua string of the calls as JSON, which only an operation that checks them has to decode."""
    return repr(json.dumps(calls).replace('"KEY"', f'"{prefix}any:key"'))
