"""Weka's ARFF format, dense or sparse, as blocks. A nominal attribute is a category, whatever it spells."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from hedgerow.data.table import require_distinct
from hedgerow.errors import InputError
from hedgerow_services.files.formats import BLOCK_CELLS
from hedgerow_services.files.grid import Block, to_block

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_FIELD = re.compile(rf"(?:^|,)\s*((?:\d+\s+)?(?:{_QUOTED})|[^,%]*)\s*(?:%.*)?")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class _Attribute(NamedTuple):
    name: str
    labels: list[str | None]  # of a nominal attribute


def arff_blocks(path: Path) -> Iterator[Block]:
    with path.open(encoding="utf-8") as file:
        stripped = enumerate(map(str.strip, file), 1)
        lines = ((row, line) for row, line in stripped if line and not line.startswith("%"))
        attributes = _read_header(lines)
        names = [attribute.name for attribute in attributes]
        require_distinct(names)
        records = ((row, _record(row, line, attributes)) for row, line in lines)
        while (block := to_block(names, islice(records, max(1, BLOCK_CELLS // len(names))))).height:
            yield block.cast({name: pl.Categorical for name, labels in attributes if labels})


def _read_header(lines: Iterator[tuple[int, str]]) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for row, line in lines:
        if line.lower().startswith("@data") and attributes:
            return attributes
        if declared := _ATTRIBUTE.fullmatch(line):
            nominal = re.match(r"\{(.*)\}", declared[2])
            labels = list(map(_unquoted, _FIELD.findall(nominal[1]))) if nominal else []
            attributes.append(_Attribute(_unquoted(declared[1]) or "?", labels))
        elif not line.lower().startswith("@relation"):
            raise InputError(f"row {row} is not an ARFF declaration that Hedgerow reads")
    raise InputError("the ARFF file has no @data line")


def _record(row: int, line: str, attributes: list[_Attribute]) -> list[str | None]:
    if not line.startswith("{"):
        cells = list(map(_unquoted, _FIELD.findall(line)))
        if len(cells) != len(attributes):
            raise InputError(f"row {row} has {len(cells)} values, but {len(attributes)} attributes are declared")
        return cells
    cells = [attribute.labels[0] if attribute.labels else "0" for attribute in attributes]
    for entry in filter(None, _FIELD.findall(line[1:].removesuffix("}"))):
        try:
            index, value = entry.split(maxsplit=1)
            cells[range(len(cells)).index(int(index))] = _unquoted(value)
        except ValueError:
            raise InputError(f"row {row}: {entry!r:.60} is not an attribute's number and a value") from None
    return cells


def _unquoted(field: str) -> str | None:
    field = field.strip()
    if re.fullmatch(_QUOTED, field):
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), field[1:-1])
    return None if field == "?" else field
