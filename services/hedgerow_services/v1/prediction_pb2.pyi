from google.protobuf import struct_pb2 as _struct_pb2
from hedgerow_services.v1 import rows_pb2 as _rows_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ModelRequest(_message.Message):
    __slots__ = ("model", "key")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    model: str
    key: str
    def __init__(self, model: _Optional[str] = ..., key: _Optional[str] = ...) -> None: ...

class Signature(_message.Message):
    __slots__ = ("model", "version", "task", "columns", "width", "classes", "has_probabilities", "extras", "positive_class", "quantiles")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    HAS_PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    EXTRAS_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_CLASS_FIELD_NUMBER: _ClassVar[int]
    QUANTILES_FIELD_NUMBER: _ClassVar[int]
    model: str
    version: int
    task: str
    columns: _containers.RepeatedCompositeFieldContainer[InputColumn]
    width: int
    classes: _containers.RepeatedCompositeFieldContainer[Label]
    has_probabilities: bool
    extras: _containers.RepeatedScalarFieldContainer[str]
    positive_class: Label
    quantiles: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, model: _Optional[str] = ..., version: _Optional[int] = ..., task: _Optional[str] = ..., columns: _Optional[_Iterable[_Union[InputColumn, _Mapping]]] = ..., width: _Optional[int] = ..., classes: _Optional[_Iterable[_Union[Label, _Mapping]]] = ..., has_probabilities: _Optional[bool] = ..., extras: _Optional[_Iterable[str]] = ..., positive_class: _Optional[_Union[Label, _Mapping]] = ..., quantiles: _Optional[_Iterable[float]] = ...) -> None: ...

class InputColumn(_message.Message):
    __slots__ = ("name", "kind", "categories", "category_count")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    CATEGORIES_FIELD_NUMBER: _ClassVar[int]
    CATEGORY_COUNT_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: str
    categories: _containers.RepeatedScalarFieldContainer[str]
    category_count: int
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ..., categories: _Optional[_Iterable[str]] = ..., category_count: _Optional[int] = ...) -> None: ...

class Label(_message.Message):
    __slots__ = ("text", "integer", "number", "boolean")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    BOOLEAN_FIELD_NUMBER: _ClassVar[int]
    text: str
    integer: int
    number: float
    boolean: bool
    def __init__(self, text: _Optional[str] = ..., integer: _Optional[int] = ..., number: _Optional[float] = ..., boolean: _Optional[bool] = ...) -> None: ...

class PredictRequest(_message.Message):
    __slots__ = ("model", "rows", "matrix", "table", "id", "extras", "packed", "by_position", "first_row", "compact", "uncounted", "key")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    MATRIX_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    EXTRAS_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    BY_POSITION_FIELD_NUMBER: _ClassVar[int]
    FIRST_ROW_FIELD_NUMBER: _ClassVar[int]
    COMPACT_FIELD_NUMBER: _ClassVar[int]
    UNCOUNTED_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    model: str
    rows: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Struct]
    matrix: _rows_pb2.Array
    table: _rows_pb2.RowGroup
    id: str
    extras: Extras
    packed: bool
    by_position: bool
    first_row: int
    compact: bool
    uncounted: bool
    key: str
    def __init__(self, model: _Optional[str] = ..., rows: _Optional[_Iterable[_Union[_struct_pb2.Struct, _Mapping]]] = ..., matrix: _Optional[_Union[_rows_pb2.Array, _Mapping]] = ..., table: _Optional[_Union[_rows_pb2.RowGroup, _Mapping]] = ..., id: _Optional[str] = ..., extras: _Optional[_Union[Extras, _Mapping]] = ..., packed: _Optional[bool] = ..., by_position: _Optional[bool] = ..., first_row: _Optional[int] = ..., compact: _Optional[bool] = ..., uncounted: _Optional[bool] = ..., key: _Optional[str] = ...) -> None: ...

class Extras(_message.Message):
    __slots__ = ("decision_function", "interval", "paths", "contributions", "quantiles")
    DECISION_FUNCTION_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    PATHS_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTIONS_FIELD_NUMBER: _ClassVar[int]
    QUANTILES_FIELD_NUMBER: _ClassVar[int]
    decision_function: bool
    interval: float
    paths: bool
    contributions: bool
    quantiles: bool
    def __init__(self, decision_function: _Optional[bool] = ..., interval: _Optional[float] = ..., paths: _Optional[bool] = ..., contributions: _Optional[bool] = ..., quantiles: _Optional[bool] = ...) -> None: ...

class PredictResponse(_message.Message):
    __slots__ = ("model", "version", "id", "classes", "answers", "packed", "unseen", "columns", "error", "suspect", "positive_class", "explained_score", "contributions_sampled", "quantile_levels", "scores_pairwise")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    UNSEEN_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    SUSPECT_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_CLASS_FIELD_NUMBER: _ClassVar[int]
    EXPLAINED_SCORE_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTIONS_SAMPLED_FIELD_NUMBER: _ClassVar[int]
    QUANTILE_LEVELS_FIELD_NUMBER: _ClassVar[int]
    SCORES_PAIRWISE_FIELD_NUMBER: _ClassVar[int]
    model: str
    version: int
    id: str
    classes: Labels
    answers: _containers.RepeatedCompositeFieldContainer[Answer]
    packed: PackedAnswers
    unseen: _containers.RepeatedCompositeFieldContainer[Unseen]
    columns: _containers.RepeatedScalarFieldContainer[str]
    error: Error
    suspect: _containers.RepeatedCompositeFieldContainer[SuspectColumn]
    positive_class: Label
    explained_score: str
    contributions_sampled: bool
    quantile_levels: _containers.RepeatedScalarFieldContainer[float]
    scores_pairwise: bool
    def __init__(self, model: _Optional[str] = ..., version: _Optional[int] = ..., id: _Optional[str] = ..., classes: _Optional[_Union[Labels, _Mapping]] = ..., answers: _Optional[_Iterable[_Union[Answer, _Mapping]]] = ..., packed: _Optional[_Union[PackedAnswers, _Mapping]] = ..., unseen: _Optional[_Iterable[_Union[Unseen, _Mapping]]] = ..., columns: _Optional[_Iterable[str]] = ..., error: _Optional[_Union[Error, _Mapping]] = ..., suspect: _Optional[_Iterable[_Union[SuspectColumn, _Mapping]]] = ..., positive_class: _Optional[_Union[Label, _Mapping]] = ..., explained_score: _Optional[str] = ..., contributions_sampled: _Optional[bool] = ..., quantile_levels: _Optional[_Iterable[float]] = ..., scores_pairwise: _Optional[bool] = ...) -> None: ...

class Labels(_message.Message):
    __slots__ = ("texts", "integers", "numbers", "booleans")
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    INTEGERS_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    BOOLEANS_FIELD_NUMBER: _ClassVar[int]
    texts: _containers.RepeatedScalarFieldContainer[str]
    integers: _containers.RepeatedScalarFieldContainer[int]
    numbers: _containers.RepeatedScalarFieldContainer[float]
    booleans: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, texts: _Optional[_Iterable[str]] = ..., integers: _Optional[_Iterable[int]] = ..., numbers: _Optional[_Iterable[float]] = ..., booleans: _Optional[_Iterable[bool]] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("text", "integer", "number", "boolean", "probabilities", "decision_function", "interval", "path", "contributions", "quantiles")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    BOOLEAN_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    DECISION_FUNCTION_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTIONS_FIELD_NUMBER: _ClassVar[int]
    QUANTILES_FIELD_NUMBER: _ClassVar[int]
    text: str
    integer: int
    number: float
    boolean: bool
    probabilities: _containers.RepeatedScalarFieldContainer[float]
    decision_function: _containers.RepeatedScalarFieldContainer[float]
    interval: _containers.RepeatedScalarFieldContainer[float]
    path: _containers.RepeatedScalarFieldContainer[str]
    contributions: _containers.RepeatedCompositeFieldContainer[Contributions]
    quantiles: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, text: _Optional[str] = ..., integer: _Optional[int] = ..., number: _Optional[float] = ..., boolean: _Optional[bool] = ..., probabilities: _Optional[_Iterable[float]] = ..., decision_function: _Optional[_Iterable[float]] = ..., interval: _Optional[_Iterable[float]] = ..., path: _Optional[_Iterable[str]] = ..., contributions: _Optional[_Iterable[_Union[Contributions, _Mapping]]] = ..., quantiles: _Optional[_Iterable[float]] = ...) -> None: ...

class Contributions(_message.Message):
    __slots__ = ("base", "values")
    BASE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    base: float
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, base: _Optional[float] = ..., values: _Optional[_Iterable[float]] = ...) -> None: ...

class PackedAnswers(_message.Message):
    __slots__ = ("predictions", "probabilities", "decision_function", "intervals", "paths", "contribution_base", "contributions", "quantiles", "distinct_probabilities")
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    DECISION_FUNCTION_FIELD_NUMBER: _ClassVar[int]
    INTERVALS_FIELD_NUMBER: _ClassVar[int]
    PATHS_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTION_BASE_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTIONS_FIELD_NUMBER: _ClassVar[int]
    QUANTILES_FIELD_NUMBER: _ClassVar[int]
    DISTINCT_PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    predictions: _rows_pb2.Array
    probabilities: _rows_pb2.Array
    decision_function: _rows_pb2.Array
    intervals: _rows_pb2.Array
    paths: _containers.RepeatedCompositeFieldContainer[Path]
    contribution_base: _rows_pb2.Array
    contributions: _rows_pb2.Array
    quantiles: _rows_pb2.Array
    distinct_probabilities: _rows_pb2.Array
    def __init__(self, predictions: _Optional[_Union[_rows_pb2.Array, _Mapping]] = ..., probabilities: _Optional[_Union[_rows_pb2.Array, _Mapping]] = ..., decision_function: _Optional[_Union[_rows_pb2.Array, _Mapping]] = ..., intervals: _Optional[_Union[_rows_pb2.Array, _Mapping]] = ..., paths: _Optional[_Iterable[_Union[Path, _Mapping]]] = ..., contribution_base: _Optional[_Union[_rows_pb2.Array, _Mapping]] = ..., contributions: _Optional[_Union[_rows_pb2.Array, _Mapping]] = ..., quantiles: _Optional[_Union[_rows_pb2.Array, _Mapping]] = ..., distinct_probabilities: _Optional[_Union[_rows_pb2.Array, _Mapping]] = ...) -> None: ...

class Path(_message.Message):
    __slots__ = ("tests",)
    TESTS_FIELD_NUMBER: _ClassVar[int]
    tests: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, tests: _Optional[_Iterable[str]] = ...) -> None: ...

class Unseen(_message.Message):
    __slots__ = ("column", "rows")
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    column: str
    rows: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, column: _Optional[str] = ..., rows: _Optional[_Iterable[int]] = ...) -> None: ...

class SuspectColumn(_message.Message):
    __slots__ = ("column", "problem")
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    column: str
    problem: str
    def __init__(self, column: _Optional[str] = ..., problem: _Optional[str] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: str
    message: str
    def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...
