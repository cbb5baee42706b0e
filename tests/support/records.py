"""Stored values that need no model behind them."""

from hedgerow_services.store.models import NewVersion
from hedgerow_services.store.records import ColumnRecord, VersionRecord


def new_version(content=b"model", **changes):
    columns = [ColumnRecord(name=name, kind="number") for name in "ab"]
    fields = {"algorithm": "forest", "task": "classification", "columns": columns, "width": 2, "classes": ["no", "yes"]}
    return NewVersion(VersionRecord(**fields | changes), content, b"{}")


def blob_keys(store):
    with store.connection.client() as client:
        return client.keys("hedgerow:blob:*")
