"""The model file: a safetensors container of a model's arrays and its deflated JSON, with a checksum of both."""

import hashlib
import json
import os
import uuid
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

import hedgerow
from hedgerow.arrays import Array
from hedgerow.errors import InputError, ModelFileError, require
from hedgerow.estimator import Estimator
from hedgerow.memory import require_memory
from hedgerow.storage.migrations import FORMAT_VERSION, require_readable
from hedgerow.storage.state import flatten, rebuild

_DESCRIPTION = "description"
_MODEL = "model"
_CHECKSUM = "checksum"
_PIECE_BYTES = 1 << 15
_PARSING_BYTES = 16  # for each byte of JSON


def dumps(model: Estimator) -> bytes:
    """The bytes of a fitted model's file. Equal models give equal bytes."""
    return safetensors.numpy.save(_tensors(model))


def dumps_through_disk(model: Estimator) -> bytes:
    """`dumps` in a third of the memory."""
    with TemporaryDirectory(prefix="hedgerow-") as folder:
        safetensors.numpy.save_file(_tensors(model), path := Path(folder, "model"))
        return path.read_bytes()


def _tensors(model: Estimator) -> dict[str, Array]:
    if not isinstance(model, Estimator):
        raise InputError(f"only Hedgerow models can be saved, not a {type(model).__name__}")
    model.require_fitted()
    arrays: list[Array] = []
    tree = json.dumps(flatten(model, arrays), separators=(",", ":"))
    tensors = {str(position): array for position, array in enumerate(arrays)}
    tensors[_DESCRIPTION] = np.frombuffer(json.dumps({"format": FORMAT_VERSION}).encode(), np.uint8)
    tensors[_MODEL] = np.frombuffer(zlib.compress(tree.encode()), np.uint8)
    tensors[_CHECKSUM] = np.frombuffer(_checksum(tensors), np.uint8)
    return tensors


def import_estimators() -> None:
    """Import every public class, which registers its tag. A service does so as it starts, and so not in a request."""
    for name in dir(hedgerow):
        getattr(hedgerow, name)


def loads(content: bytes) -> Estimator:
    """The model in a file's bytes, checked whole before any of it is used."""
    try:
        tensors = safetensors.numpy.load(content)
        stored_checksum = tensors.pop(_CHECKSUM).tobytes()
    except (safetensors.SafetensorError, KeyError) as error:
        raise ModelFileError("not a Hedgerow model file, or a truncated one") from error
    require(stored_checksum == _checksum(tensors), "its checksum does not match its content")
    import_estimators()
    try:
        description = json.loads(tensors[_DESCRIPTION].tobytes())
        require_readable(description["format"])
        tree = description[_MODEL] if description["format"] == 1 else _parsed(tensors[_MODEL])
        model = rebuild(tree, lambda position: tensors[str(position)], description["format"])
    except (ModelFileError, MemoryError):
        raise
    except Exception as error:  # a description that passes the checksum can still be malformed in any way
        raise ModelFileError(f"the model is damaged: {error}") from error
    if not (isinstance(model, Estimator) and model.__sklearn_is_fitted__()):
        raise ModelFileError("the model is damaged: the file holds no fitted model")
    return model


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model. A file already at `path` is replaced only by a whole new one.

    Parameters
    ----------
    model : estimator
        Any fitted Hedgerow model.
    path : path
        Where to write it. The file holds plain arrays and JSON, and no code.

    Examples
    --------
    >>> import hedgerow
    >>> hedgerow.save(hedgerow.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]), "model.hedgerow")
    """
    content = dumps(model)
    target = Path(path)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. A truncated or altered file raises `ModelFileError`.

    Parameters
    ----------
    path : path
        A file from `save` or `hedgerow export`, of this release or an earlier one.

    Returns
    -------
    estimator
        The fitted model.

    Examples
    --------
    >>> import hedgerow
    >>> hedgerow.save(hedgerow.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]), "model.hedgerow")
    >>> hedgerow.load("model.hedgerow").predict([[1]]).tolist()
    ['yes']
    """
    return loads(Path(path).read_bytes())


def _parsed(deflated: Array) -> Any:
    """Deflated JSON can grow a thousandfold, so it is inflated in pieces, while there is memory to parse it."""
    inflater, text = zlib.decompressobj(), bytearray()
    for start in range(0, len(deflated), _PIECE_BYTES):
        text += inflater.decompress(deflated[start : start + _PIECE_BYTES].data)
        require_memory(_PARSING_BYTES * len(text))
    return json.loads(text)


def _checksum(tensors: dict[str, Array]) -> bytes:
    digest = hashlib.sha256()
    for name, array in sorted(tensors.items()):
        digest.update(f"{name}:{array.dtype.name}:{array.shape};".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.digest()
