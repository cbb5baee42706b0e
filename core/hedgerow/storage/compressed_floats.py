"""An array of floats that a model seldom reads, and so keeps compressed from loading until its first use."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from hedgerow.arrays import Floats
from hedgerow.errors import require
from hedgerow.storage.compression import CompressedArrays
from hedgerow.storage.tags import stored_record


@stored_record("CompressedFloats")
@dataclass(eq=False)
class CompressedFloats:
    """Nothing is rounded. Ascending values are stored as the steps between their bits, which are small."""

    shape: tuple[int, ...]

    @classmethod
    def of(cls, values: Floats) -> Self:
        """They are compressed only as they are stored."""
        floats = cls(values.shape)
        floats.values = values.astype(np.float64, copy=False)
        return floats

    @cached_property
    def values(self) -> Floats:
        return self._expanded()

    def get_state(self) -> dict[str, Any]:
        if "values" not in vars(self):
            return {"compressed": self._compressed}
        flat = self.values.ravel()
        ascends = (flat[1:] >= flat[:-1]).all()
        group = {"steps": np.diff(flat.view(np.int64), prepend=0)} if ascends else {"values": flat}
        return {"compressed": CompressedArrays.of([group])}

    def set_state(self, state: dict[str, Any]) -> None:
        self._compressed: CompressedArrays = state["compressed"]
        require(self._expanded().dtype == np.float64, "a compressed array")

    def _expanded(self) -> Floats:
        group = self._compressed.expand(0)
        flat = group["steps"].cumsum().view(np.float64) if "steps" in group else group["values"]
        return flat.reshape(self.shape)
