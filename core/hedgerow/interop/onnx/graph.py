"""An ONNX graph under construction, written with NumPy's operators."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hedgerow.errors import InputError

_ML = "ai.onnx.ml"
_OPSETS = {"": 21, _ML: 5}  # the first whose trees answer in float64
_IR_VERSION = 10
_ML_OPERATORS = ("TreeEnsemble", "LabelEncoder")
_MOST_BYTES = 2**31 - 2**24  # of a protocol buffer, less room for the graph's own structure
PRIVATE = "hedgerow/"  # starts the name of every tensor but the inputs and outputs


def cannot_export(what: str, way_round: str) -> InputError:
    return InputError(f"{what} cannot be written as ONNX: {way_round}")


def _element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    def __init__(self) -> None:
        self._graph, self._numbers, self._n_bytes = onnx.GraphProto(name="hedgerow"), itertools.count(), 0

    def input(self, name: str, dtype: Any, width: int, meaning: str) -> "Tensor":
        self._graph.input.append(helper.make_tensor_value_info(name, _element_type(dtype), ["rows", width], meaning))
        return Tensor(self, name)

    def output(self, name: str, tensor: "Tensor", dtype: Any, *widths: int) -> None:
        self._graph.node.append(helper.make_node("Identity", [tensor.name], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, _element_type(dtype), ["rows", *widths]))

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> "Tensor":
        """An operand that is no `Tensor` is a constant, whose floats are float64 and whose integers are int64."""
        return self.apply_for(1, operator, *operands, **attributes)[0]

    def apply_for(self, n_results: int, operator: str, *operands: Any, **attributes: Any) -> list["Tensor"]:
        inputs = [each.name if isinstance(each, Tensor) else self._constant(each) for each in operands]
        outputs = [self._new_name() for _ in range(n_results)]
        attributes = {
            key: self._proto(each) if isinstance(each, np.ndarray) else each for key, each in attributes.items()
        }
        domain = _ML if operator in _ML_OPERATORS else ""
        self._graph.node.append(helper.make_node(operator, inputs, outputs, domain=domain, **attributes))
        return [Tensor(self, name) for name in outputs]

    def require_room(self, n_bytes: int) -> None:
        if self._n_bytes + n_bytes > _MOST_BYTES:
            raise cannot_export("a model of more than 2 GB", "fit a smaller one, or use Hedgerow's own file")

    def finished(self, description: str) -> Any:
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        return helper.make_model(
            self._graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="hedgerow", doc_string=description
        )

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        wider = {"f": np.float64, "i": np.int64, "U": object}.get(array.dtype.kind, array.dtype)
        self._graph.initializer.append(self._proto(array.astype(wider, copy=False), name := self._new_name()))
        return name

    def _proto(self, array: Any, name: str = "") -> Any:
        self.require_room(array.nbytes)
        self._n_bytes += array.nbytes
        return numpy_helper.from_array(array, name)

    def _new_name(self) -> str:
        return f"{PRIVATE}{next(self._numbers)}"


def _binary(operator: str, *, reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda self, other: self.graph.apply(operator, *((other, self) if reflected else (self, other)))


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph: as a rule (n_rows, width) float64. Both operands of an operator must have one type."""

    graph: Graph
    name: str

    __array_ufunc__ = None  # so that an array on the left leaves the operator to this class

    __add__, __radd__ = _binary("Add"), _binary("Add", reflected=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __mul__, __truediv__, __pow__, __matmul__ = _binary("Mul"), _binary("Div"), _binary("Pow"), _binary("MatMul")
    __gt__, __ge__, __lt__ = _binary("Greater"), _binary("GreaterOrEqual"), _binary("Less")
    equals = _binary("Equal")

    def then(self, operator: str, *operands: Any, **attributes: Any) -> "Tensor":
        return self.graph.apply(operator, self, *operands, **attributes)

    def astype(self, dtype: Any) -> "Tensor":
        return self.then("Cast", to=_element_type(dtype))

    def numbers(self) -> "Tensor":
        return self.astype(np.float64)

    def columns(self, positions: Any) -> "Tensor":
        return self.then("Gather", np.asarray(positions, np.int64), axis=1)

    def items_of(self, table: Any) -> "Tensor":
        """`table[self]`."""
        return self.graph.apply("Gather", table, self.astype(np.int64), axis=0)

    def positions_in(self, keys: Any, default: int) -> "Tensor":
        """The int64 position of each value among the distinct `keys`."""
        positions, otherwise = np.arange(len(keys), dtype=np.int64), np.array([default], np.int64)
        return self.then("LabelEncoder", keys_tensor=keys, values_tensor=positions, default_tensor=otherwise)

    def choose(self, if_true: Any, if_false: Any) -> "Tensor":
        return self.then("Where", if_true, if_false)

    def is_missing(self) -> "Tensor":
        return self.then("IsNaN")

    def filled(self, fill: Any) -> "Tensor":
        return self.is_missing().choose(fill, self)

    def clipped(self, low: Any, high: Any) -> "Tensor":
        """What becomes of NaN is up to the runtime."""
        return self.then("Max", low).then("Min", high)

    def reshaped(self, *widths: int) -> "Tensor":
        """To (n_rows, *widths)."""
        return self.then("Reshape", [0, *widths])

    def reduced(self, how: str, axis: int = 1, *, keepdims: bool = True) -> "Tensor":
        return self.then(f"Reduce{how}", [axis], keepdims=int(keepdims))

    def argmax(self) -> "Tensor":
        """(n_rows, 1) int64: the first of the greatest."""
        return self.then("ArgMax", axis=1, keepdims=1)

    def softmax(self) -> "Tensor":
        return self.then("Softmax", axis=1)

    def arcsinh(self) -> "Tensor":
        """ONNX Runtime has the operator only for float32."""
        size = self.then("Abs").then("Min", 1e150)
        result: Tensor = self.then("Sign") * (size + (size * size + 1.0).then("Sqrt")).then("Log")
        return result

    def repeated_row(self, row: Any) -> "Tensor":
        """(n_rows, len(row)): the same constants for each of this tensor's rows."""
        shape = self.then("Shape", end=1).then("Concat", [len(row)], axis=0)
        return self.graph.apply("Expand", np.asarray(row, np.float64)[None], shape)


def side_by_side(tensors: list[Tensor]) -> Tensor:
    return tensors[0].then("Concat", *tensors[1:], axis=1) if len(tensors) > 1 else tensors[0]


def total(tensors: list[Tensor]) -> Tensor:
    """The sum in the given order, on which a tie between classes can depend."""
    summed: Tensor = sum(tensors[1:], tensors[0])
    return summed
