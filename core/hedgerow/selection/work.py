"""Training as independent pieces of work. A `Runner` does them, here or on other machines.

A piece of work is a storable value that names its rows by a `Split`, and its result is storable too.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar, cast

from hedgerow.data.dataset import Dataset
from hedgerow.progress import Progress
from hedgerow.selection.splits import Split
from hedgerow.storage.tags import stored_record

Derived = TypeVar("Derived")


class Source:
    """The training rows, loaded when first needed. What models derived is kept for the latest rows only."""

    def __init__(self, load: Callable[[], Dataset], *, helping: bool = False) -> None:
        self._load = load
        self.helping = helping  # whether another machine does the work that fails on this one
        self._splits: dict[Split, tuple[Dataset, Dataset]] = {}
        self._cached: dict[Hashable, Any] = {}

    @cached_property
    def loaded(self) -> Dataset:
        """`data` before its copies are sought, which is slow in a table of which only a sample is wanted."""
        return self._load()

    @cached_property
    def data(self) -> Dataset:
        return self.loaded.with_copies()

    def cached(self, key: Hashable, compute: Callable[[Dataset], Derived]) -> Derived:
        """Something that pieces of work compute from the `loaded` rows. Only the latest is kept."""
        if key not in self._cached:
            self._cached.clear()
            self._cached[key] = compute(self.loaded)
        return cast(Derived, self._cached[key])

    def split(self, split: Split) -> tuple[Dataset, Dataset]:
        if split not in self._splits:
            self._splits.clear()
            if self.data.validation is None or (split.max_rows or len(self.data)) < len(self.data):
                self.data.derived.clear()  # to make room for the copy
            self._splits[split] = split.apply(self.data)
        return self._splits[split]

    def fitted_rows(self, split: Split | None, *, by_weight: bool = False) -> Dataset:
        """`by_weight` leaves the held-out rows in the table with no weight, so that it is not copied."""
        if split is not None and not by_weight:
            return self.split(split)[0]
        self._splits.clear()
        if split is None:
            self._cached.clear()
            return self.data
        return self.cached(split, lambda _: self.data.keeping(split.row_numbers(self.data)[0].X, by_weight=True))

    def forget_derived(self) -> None:
        """Free what models computed from the rows, such as their ranks, which can be larger than the rows."""
        for rows in (self.loaded, *(fitted for fitted, _ in self._splits.values())):
            rows.derived.clear()


class Work(Protocol):
    def run(self, source: Source, progress: Progress) -> Any: ...


@stored_record("LoadRows")
@dataclass(frozen=True)
class LoadRows:
    """Have a machine load the rows before there is work on them."""

    machine: int  # only tells such pieces apart

    def run(self, source: Source, progress: Progress) -> int:
        return len(source.data)


class Runner:
    """Does each piece in turn, in this process."""

    def __init__(self, source: Source, n_threads: int = 1) -> None:
        self.source = source
        self.n_threads = n_threads  # that a piece should be able to keep busy

    def run(self, pieces: Iterable[Work], count: int, progress: Progress, *, small_results: bool = False) -> list[Any]:
        """The results of `count` pieces, in order. Unless they are small, the source may forget what it derived."""
        return [
            piece.run(self.source, progress.part(position / count, (position + 1) / count))
            for position, piece in enumerate(pieces)
        ]

    def announce(self, pieces: Iterable[Work]) -> None:
        """Say that these pieces will be run next, so that other machines may begin while this one is busy."""

    def is_worth_sharing(self, cost: int) -> bool:
        """Whether to cut up a fit that reads about `cost` cells, summed over its members."""
        return False
