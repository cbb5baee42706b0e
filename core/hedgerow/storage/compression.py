"""Arrays of numbers that stay compressed in memory, as they are in the file, and are expanded a group at a time."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple, Self

import numpy as np

from hedgerow.arrays import Array
from hedgerow.errors import require
from hedgerow.memory import require_memory
from hedgerow.storage.palette import palette_of
from hedgerow.storage.tags import stored_record
from hedgerow.threads import run_parallel

_RAW_DEFLATE = -zlib.MAX_WBITS  # the file has a checksum of its own
_LEAST_REPEATS = 8  # of the average value, for a palette
_SAMPLED_BYTES = 2048
_MOST_NUMBERS_PER_BYTE = 8 * 1032  # a bit for each, at the greatest ratio of deflate
_EXPANDING_BYTES = 24  # for each number: its planes, those side by side, and its value
# The chance that two bytes of a plane are equal. Below the first, coding gains under 2%; above the second, runs pay.
_OF_NOISE, _OF_RUNS = 1 / 200, 0.7


class _CompressedArray(NamedTuple):
    """The arrays of one name."""

    dtype: str
    palette: Array | None
    planes: list[list[Array]]  # of each group


@stored_record("CompressedArrays")
@dataclass(frozen=True, eq=False)
class CompressedArrays:
    """Groups of one-dimensional arrays with the same names. Each is cut into *planes*: its first bytes, its second, ...

    A number's high bytes are predictable where its low ones are not, so each plane is deflated by itself.
    """

    dtypes: dict[str, str]  # of the numbers or, with a palette, of their positions in it
    palettes: dict[str, Array]
    lengths: Array  # (n_groups, n_names)
    content: Array  # the deflated planes, array after array and group after group
    starts: Array  # of each plane in `content`, and then its length

    def __post_init__(self) -> None:
        are_numbers = all(np.dtype(dtype).kind in "iuf" for dtype in self.dtypes.values())
        require(are_numbers and self.content.dtype == np.uint8, "a compressed array")
        most = _MOST_NUMBERS_PER_BYTE * len(self.content)
        require(((self.lengths >= 0) & (self.lengths <= most)).all(), "the size of a compressed array")

    @classmethod
    def of(cls, groups: Sequence[Mapping[str, Array]]) -> Self:
        lengths = np.array([list(map(len, group.values())) for group in groups])
        return cls._assembled({name: _compressed([group[name] for group in groups]) for name in groups[0]}, lengths)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """`of` the groups of all the parts, which keep their planes unless the whole has a wider type or a palette."""
        groups = [(part, group) for part in parts for group in range(len(part.lengths))]
        lengths = np.concatenate([part.lengths for part in parts])

        def expanded(name: str, step: int) -> list[Array]:
            return [part.expand(group, [name])[name] for part, group in groups[::step]]

        def may_have_palette(name: str, n_numbers: int) -> bool:
            some = np.concatenate(expanded(name, 3))  # too many distinct values in a third are too many in the whole
            return not len(some) or _palette(some, n_numbers) is not None

        by_name, planes = {}, [part._planes(group) for part, group in groups]
        for name, n_numbers in zip(parts[0].dtypes, lengths.sum(axis=0).tolist(), strict=True):
            dtype = np.result_type(*{part.dtypes[name] for part in parts})
            has_palette = any(name in part.palettes for part in parts)
            if has_palette or (dtype.kind == "f" and may_have_palette(name, n_numbers)):
                by_name[name] = _compressed(expanded(name, 1))
                continue
            kept = [
                own[name]
                if part.dtypes[name] == dtype.name
                else _deflated_planes(part.expand(group, [name])[name].astype(dtype))
                for (part, group), own in zip(groups, planes, strict=True)
            ]
            by_name[name] = _CompressedArray(dtype.name, None, kept)
        return cls._assembled(by_name, lengths)

    @classmethod
    def _assembled(cls, by_name: dict[str, _CompressedArray], lengths: Array) -> Self:
        planes = [plane for group in range(len(lengths)) for each in by_name.values() for plane in each.planes[group]]
        return cls(
            {name: each.dtype for name, each in by_name.items()},
            {name: each.palette for name, each in by_name.items() if each.palette is not None},
            lengths,
            np.frombuffer(bytearray().join(plane.data for plane in planes), np.uint8),
            np.cumsum([0, *map(len, planes)]),
        )

    def expand(self, group: int, only: Collection[str] | None = None) -> dict[str, Array]:
        arrays, lengths = {}, self.lengths[group].tolist()
        require_memory(_EXPANDING_BYTES * sum(lengths))
        for (name, planes), length in zip(self._planes(group).items(), lengths, strict=True):
            if only is None or name in only:
                numbers = np.stack([_inflated(plane, length) for plane in planes], axis=1).view(self.dtypes[name])[:, 0]
                arrays[name] = self.palettes[name].take(numbers) if name in self.palettes else numbers
        return arrays

    def _planes(self, group: int) -> dict[str, list[Array]]:
        n_planes = {name: np.dtype(dtype).itemsize for name, dtype in self.dtypes.items()}
        in_a_group = sum(n_planes.values())
        starts = self.starts[group * in_a_group : (group + 1) * in_a_group + 1].tolist()
        planes = (self.content[start:end] for start, end in pairwise(starts))
        return {name: list(islice(planes, count)) for name, count in n_planes.items()}


def _compressed(groups: Sequence[Array]) -> _CompressedArray:
    numbers, palette = np.concatenate(groups), None
    if numbers.dtype.kind == "f" and (found := _palette(numbers, len(numbers))):
        palette, numbers = found
    pieces = np.split(numbers, np.cumsum(list(map(len, groups)))[:-1])
    return _CompressedArray(numbers.dtype.name, palette, run_parallel(_deflated_planes, pieces, None))


def _palette(numbers: Array, n_in_all: int) -> tuple[Array, Array] | None:
    return palette_of(numbers, n_in_all // _LEAST_REPEATS + 1)


def _deflated_planes(numbers: Array) -> list[Array]:
    """A plane starts with the bits that all its bytes have, and those that vary.

    Where at most one varies, as in most planes, only that bit of each byte is kept.
    """
    planes = []
    for plane in np.ascontiguousarray(numbers.view(np.uint8).reshape(-1, numbers.itemsize).T):
        common = int(np.bitwise_and.reduce(plane))
        varying = int(np.bitwise_or.reduce(plane)) & ~common
        kept = np.packbits(plane & varying) if varying.bit_count() <= 1 else plane
        planes.append(np.frombuffer(bytes([common, varying]) + _deflated(kept), np.uint8))
    return planes


def _deflated(plane: Array) -> bytes:
    """Planes repeat no phrases, so the slow search for those is left out."""
    sample = plane[:: len(plane) // _SAMPLED_BYTES + 1]
    chance = np.square(np.bincount(sample) / len(sample)).sum()
    strategy = zlib.Z_RLE if chance > _OF_RUNS else zlib.Z_HUFFMAN_ONLY
    compressor = zlib.compressobj(int(chance > _OF_NOISE), wbits=_RAW_DEFLATE, strategy=strategy)
    return compressor.compress(plane.data) + compressor.flush()


def _inflated(deflated: Array, length: int) -> Array:
    content = zlib.decompressobj(_RAW_DEFLATE).decompress(deflated[2:].data, length + 1)
    (common, varying), kept = deflated[:2], np.frombuffer(content, np.uint8)
    plane: Array = np.unpackbits(kept)[:length] * varying | common if int(varying).bit_count() <= 1 else kept
    require(len(plane) == length, "the size of a compressed array")
    return plane
