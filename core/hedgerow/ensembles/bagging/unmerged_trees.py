"""The trees of one part of an ensemble, on their way from the worker that grew them to the one that merges them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hedgerow.storage.tags import stored_record
from hedgerow.trees.model.compression import CompressedTrees
from hedgerow.trees.model.storage import from_columns
from hedgerow.trees.predict.ensemble import TreeEnsemble


@stored_record("UnmergedTrees")
@dataclass(eq=False)
class UnmergedTrees(TreeEnsemble):
    """They are kept both expanded, for merging, and as they were stored, for the merged model's file."""

    def get_state(self) -> Mapping[str, Any]:
        return self._keep_compressed(dict(super().get_state()))

    def set_state(self, state: dict[str, Any]) -> None:
        self._keep_compressed(state)
        self._source = list(self._checked(self.compressed_parts[0] if self.compressed_parts else from_columns(state)))

    def _keep_compressed(self, state: Mapping[str, Any]) -> Mapping[str, Any]:
        if isinstance(trees := state.get("compressed"), CompressedTrees):
            self.compressed_parts = [trees]
        return state
