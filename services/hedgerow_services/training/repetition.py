"""The job that repeats a version's on other rows."""

import math
import re
from contextlib import suppress
from typing import Any

from hedgerow.catalogue import AUTO
from hedgerow.data.values.cells import fold, match_column
from hedgerow.selection.positive_class import facing_class, find_label
from hedgerow_services.errors import ConflictError, InputError, NotFoundError
from hedgerow_services.store.records import (
    ONE_COLUMN_OPTIONS,
    THRESHOLD_RULES,
    DatasetRecord,
    JobSpec,
    RetrainingPlan,
    VersionRecord,
)
from hedgerow_services.store.store import Store

_SEARCH_OPTIONS = ("parameters", "search", "grid", "trials", "time_budget", "max_latency_us", "max_size_bytes")


def plan_retraining(store: Store, name: str, given: dict[str, Any]) -> RetrainingPlan:
    """The live version's job, with the `given` options in place of its own."""
    live = store.models.version(name)
    if not live.job:
        raise ConflictError(
            f"{name}@{live.version} was imported, so there is no job to repeat: `hedgerow train` makes a new version"
        )
    for fixed in given.keys() & {"model", "dataset", "retrains"}:
        raise InputError(f"retraining sets the job option {fixed!r} itself")
    JobSpec.checked(**{"model": name, "dataset": "", "target": ""} | given)
    inputs = [column.name for column in live.columns]
    for ignored in filter(None, (match_column(column, inputs) for column in given.get("ignore", ()))):
        raise InputError(f"retraining keeps the inputs of {name}@{live.version}: use train to leave out {ignored!r}")
    options = live.options
    notes: list[str] = []
    if options is None:
        with suppress(NotFoundError):
            options = store.jobs.get(live.job).spec.options
    if options is None:
        options, notes = _rebuilt_options(live, given)
    options = _with_same_directions(options, live, given.get("positive_class"))
    if given.get("algorithm", options["algorithm"]) != options["algorithm"]:
        options = {option: value for option, value in options.items() if option not in _SEARCH_OPTIONS}
    if given.keys() & THRESHOLD_RULES:
        options = {option: value for option, value in options.items() if option not in THRESHOLD_RULES}
    given = given | {"parameters": options.get("parameters", {}) | given.get("parameters", {})}
    if live.scored_on.startswith("validation") and "validation" not in given:
        notes.append(f"{name}@{live.version} was scored on validation rows; without --validation, rows are held out")
    # A column keeps its kind, even if its new values would suggest another.
    categories = [column.name for column in live.columns if column.kind == "category"]
    kept = {"task": live.task, "categorical": list(dict.fromkeys([*options.get("categorical", ()), *categories]))}
    fields = {"model": name, "dataset": "", "target": live.target, "retrains": live.version}
    spec = JobSpec.checked(**options | kept | fields | given)
    return RetrainingPlan(spec=spec, columns=_needed_columns(spec, live) if live.columns else [], notes=notes)


def with_live_columns(spec: JobSpec, live: VersionRecord, table: DatasetRecord) -> JobSpec:
    """The job with exactly the inputs of `live`, so that its callers can be handed the result."""
    if not live.columns:
        return spec
    needed = _needed_columns(spec, live)
    if absent := [repr(name) for name in needed if not match_column(name, table.columns)]:
        raise InputError(f"the table lacks {', '.join(absent[:5])}, which the job of {live.model}@{live.version} needs")
    inputs, roles = {fold(column.name) for column in live.columns}, {fold(name) for name in needed}
    ignored = [
        name for name in table.columns if fold(name) not in roles or (name == spec.time and fold(name) not in inputs)
    ]
    listed = {
        option: [name for name in getattr(spec, option) if fold(name) in roles] for option in ("categorical", "exact")
    }
    return spec.model_copy(update={"ignore": ignored, **listed})


def _with_same_directions(options: dict[str, Any], live: VersionRecord, new_positive: Any) -> dict[str, Any]:
    """Options whose monotonic constraints act on each class as they did in `live`, whichever is now positive."""
    if not live.classes or len(live.classes) != 2 or options == facing_class(options, 0):
        return options
    bound = live.classes[1] if live.options is None else live.positive_class  # 0.1.0 always bound the second class
    positive = live.positive_class if new_positive is None else new_positive
    is_same = find_label(positive, live.classes) == find_label(bound, live.classes)
    return (options if is_same else facing_class(options, 0)) | {"positive_class": positive}


def _needed_columns(spec: JobSpec, live: VersionRecord) -> list[str]:
    roles = [name for role in ("target", *ONE_COLUMN_OPTIONS) if (name := getattr(spec, role))]
    return list(dict.fromkeys([*(column.name for column in live.columns), *roles]))


def _rebuilt_options(live: VersionRecord, given: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Release 0.1.0 kept a job's options only in the job's record, which expires. The version shows most of them.

    Calibration and the threshold need no option, since every job inherits those.
    """
    source = f"{live.model}@{live.version}"
    options = _rebuilt_search(live) | {"seed": live.seed or 0, "metric": live.metric or None}
    if (folds := re.match(r"(\d+)-fold", live.scored_on)) and options["algorithm"] != AUTO:
        options["folds"] = int(folds[1])
    notes = [f"the job of {source} has expired, so its options are read from the version itself"]
    if "weight" not in given:
        notes.append(f"{source} does not record whether its rows had weights: if so, name their column with --weight")
    dates = [column.name for column in live.columns if column.kind == "date"]
    for rule in ("time", "group"):
        if f" by {rule}" not in live.scored_on or rule in given:
            continue
        if rule == "group" or len(dates) != 1:
            raise InputError(
                f"{source} was split by {rule}, but does not record by which column: name it with --{rule}"
            )
        options["time"] = dates[0]
        notes.append(
            f"{source} was split by time, and {dates[0]!r} is its only column of dates (--time overrides that)"
        )
    return options, notes


def _rebuilt_search(live: VersionRecord) -> dict[str, Any]:
    """A leaderboard of several algorithms was `auto`, and that of a single one shows the values that were tried."""
    tried = live.leaderboard
    if len({line.algorithm for line in tried}) > 1:
        return {"algorithm": AUTO}
    if len(tried) < 2:
        parameters = {
            name: value for name, value in live.parameters.items() if name != "random_state" or value != live.seed
        }
        return {"algorithm": live.algorithm, "parameters": parameters}
    values: dict[str, list[Any]] = {}
    for line in tried:
        for name, value in line.parameters.items():
            if value not in values.setdefault(name, []):
                values[name].append(value)
    grid = {name: each for name, each in values.items() if len(each) > 1}
    is_whole = math.prod(map(len, grid.values())) == len(tried)
    search = {"search": "grid"} if is_whole else {"search": "random", "trials": len(tried)}
    fixed = {name: each[0] for name, each in values.items() if name not in grid}
    return {"algorithm": tried[0].algorithm, "parameters": fixed, "grid": grid, **search}
