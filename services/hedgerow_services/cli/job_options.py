"""The options of `train`, from the command line and from a spec file."""

import json
import tomllib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from hedgerow.errors import InputError, unknown_name
from hedgerow_services.sizes import parse_size

_CONSTANTS = {"true": True, "false": False, "none": None, "inf": float("inf")}


@dataclass(frozen=True)
class JobOptions:
    """What to train, beyond the file and its target.

    Parameters
    ----------
    algorithm
        One of `hedgerow algorithms`. By default auto, or forest with --set, --grid or a search.
    set
        A parameter, as key=value. The value may be JSON; estimator.max_depth=2 sets a member's.
    spec
        A JSON or TOML file of options, with the algorithm's under "parameters". The command line overrides it.
    task
        Overrides the task that the target implies.
    ignore
        Columns to leave out. They are not uploaded.
    categorical
        Columns to keep as categories, whatever they look like.
    exact
        Columns to take as they are: never left out, and their spellings never merged.
    weight
        The column of row weights.
    exposure
        The column of the time or size over which each count arose. The model predicts per unit of it.
    time
        The column by which held-out rows are always later than fitted ones.
    group
        The column whose rows stay on one side of every split. It may be given with --time.
    validation
        A file of rows to hold out.
    metric
        The score to report and search by. If not given, that of the loss, or else log_loss or rmse.
    folds
        Score by cross-validation with this many folds.
    calibrate
        Calibrate the probabilities on held-out rows. If not given, as the live version does.
    positive_class
        Of two classes, the one that thresholds and scores refer to. If not given, the live version's; else 1, true
        or yes; else the rarer class.
    threshold
        The probability above which the positive class is the answer. A job without this or one of the next three
        keeps the live version's rule; 0.5 asks for no rule.
    miss_cost
        Choose the threshold for this cost of a miss, where a false alarm costs 1.
    min_precision
        Choose the threshold for at least this precision.
    min_recall
        Choose the threshold for at least this recall.
    search
        Search the algorithm's usual values, or those of --grid.
    grid
        Values to try, as key=a,b,c.
    trials
        The number of candidates in a random search.
    time_budget
        For auto, the most seconds for the whole fit; 60 if not given.
    max_latency_us
        For auto, the most microseconds for one row.
    max_size
        For auto, the largest model file, such as 5MB.
    time_limit
        Seconds after which the job fails.
    seed
        The seed of all the job's randomness.
    promote
        Make the new version live. If it is stored but held back, the exit status is 3.
    force
        Promote even if its columns, classes or positive class differ from the live version's.
    idempotency_key
        Submitting again with the same key returns the same job.
    """

    algorithm: str | None = None
    set: Annotated[Sequence[str], Parameter(json_list=False)] = ()
    spec: Path | None = None
    task: Literal["classification", "regression"] | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    exact: Sequence[str] = ()
    weight: str | None = None
    exposure: str | None = None
    time: str | None = None
    group: str | None = None
    validation: str | None = None
    metric: str | None = None
    folds: int | None = None
    calibrate: Annotated[bool | None, Parameter(negative="--no-calibrate")] = None
    positive_class: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    threshold: float | None = None
    miss_cost: float | None = None
    min_precision: float | None = None
    min_recall: float | None = None
    search: Literal["grid", "random"] | None = None
    grid: Annotated[Sequence[str], Parameter(json_list=False)] = ()
    trials: int | None = None
    time_budget: float | None = None
    max_latency_us: float | None = None
    max_size: str | None = None
    time_limit: float | None = None
    seed: int | None = None
    promote: bool = False
    force: bool = False
    idempotency_key: str | None = None

    def for_job(self) -> dict[str, Any]:
        """The options under the names of `JobSpec`."""
        options = _read_spec(self.spec) if self.spec else {}
        given = {name: value for name, value in asdict(self).items() if value is not False and value not in (None, ())}
        options |= {name: value for name, value in given.items() if name not in ("set", "spec", "grid", "max_size")}
        for key, text in map(_key_and_value, self.set):
            options.setdefault("parameters", {})[key] = _value(text)
        for key, text in map(_key_and_value, self.grid):
            values = _value(text)
            listed = values if isinstance(values, list) else list(map(_value, text.split(",")))
            options.setdefault("grid", {})[key] = listed
        if self.calibrate is not None:
            options["calibrate"] = self.calibrate
        if self.max_size is not None:
            options["max_size_bytes"] = _size_in_bytes(self.max_size)
        return options


def _read_spec(path: Path) -> dict[str, Any]:
    from hedgerow_services.store.records import JobSpec

    try:
        text = path.read_text(encoding="utf-8-sig")
        spec = tomllib.loads(text) if path.suffix.lower() == ".toml" else json.loads(text)
    except ValueError as error:
        raise InputError(f"{path}: not a valid JSON or TOML spec ({error})") from None
    if not isinstance(spec, dict) or not all(isinstance(spec.get(name, {}), dict) for name in ("parameters", "grid")):
        raise InputError(f'{path}: a spec is an object such as {{"algorithm": "svm", "parameters": {{"C": 10}}}}')
    for name in spec.keys() & {"model", "dataset", "target"}:
        raise InputError(f"{path}: the {name} is given on the command line, not in a spec")
    for name in spec.keys() - JobSpec.model_fields.keys():
        raise InputError(f"{path}: {unknown_name('job option', name, JobSpec.model_fields)}")
    return spec


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        raise InputError(f"{text!r} is not of the form key=value")
    return key.strip().replace("-", "_"), value.strip()


def _value(text: str) -> Any:
    """JSON, a number or a constant if the text spells one, and otherwise the text."""
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    try:
        return json.loads(f"0{text}" if text.startswith(".") else text)
    except ValueError as error:
        if text.startswith(("[", "{")):
            raise InputError(f"{text!r} is not valid JSON ({error})") from None
        return text


def _size_in_bytes(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise InputError(f"--max-size {error}") from None
