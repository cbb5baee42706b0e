"""Arrays of numbers that stay compressed in memory, as they are in the file, and are expanded a group at a time."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from hedgerow.arrays import Array
from hedgerow.errors import require
from hedgerow.storage.palette import palette_of
from hedgerow.storage.tags import stored_record
from hedgerow.threads import run_parallel

_RAW_DEFLATE = -zlib.MAX_WBITS  # the file has a checksum of its own
_LEAST_REPEATS = 8  # of the average value, for a palette
_SAMPLED_BYTES = 2048
# The chance that two bytes of a plane are equal. Below the first, coding gains under 2%; above the second, runs pay.
_OF_NOISE, _OF_RUNS = 1 / 200, 0.7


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

    @classmethod
    def of(cls, groups: Sequence[Mapping[str, Array]]) -> Self:
        lengths = np.array([list(map(len, group.values())) for group in groups])
        by_name, palettes = {}, {}
        for name, ends in zip(groups[0], lengths.cumsum(axis=0).T, strict=True):
            numbers = np.concatenate([group[name] for group in groups])
            if numbers.dtype.kind == "f" and (found := palette_of(numbers, len(numbers) // _LEAST_REPEATS + 1)):
                palettes[name], numbers = found
            pieces = np.split(numbers.view(np.uint8).reshape(-1, numbers.itemsize), ends[:-1])
            by_name[name] = numbers.dtype.name, run_parallel(_deflated_planes, pieces, None)
        planes = [plane for group in range(len(groups)) for _, each in by_name.values() for plane in each[group]]
        dtypes = {name: dtype for name, (dtype, _) in by_name.items()}
        content = np.frombuffer(bytearray().join(planes), np.uint8)
        return cls(dtypes, palettes, lengths, content, np.cumsum([0, *map(len, planes)]))

    def expand(self, group: int) -> dict[str, Array]:
        arrays, plane = {}, group * sum(np.dtype(dtype).itemsize for dtype in self.dtypes.values())
        for (name, dtype), length in zip(self.dtypes.items(), self.lengths[group].tolist(), strict=True):
            starts = self.starts[plane : (plane := plane + np.dtype(dtype).itemsize) + 1]
            planes = [_inflated(self.content[start:end], length) for start, end in pairwise(starts)]
            numbers = np.stack(planes, axis=1).view(dtype)[:, 0]
            arrays[name] = self.palettes[name].take(numbers) if name in self.palettes else numbers
        return arrays


def _deflated_planes(numbers: Array) -> list[bytes]:
    """Of (n_numbers, n_planes) bytes. A plane starts with the bits that all its bytes have, and those that vary.

    Where at most one varies, as in most planes, only that bit of each byte is kept.
    """
    planes = []
    for plane in np.ascontiguousarray(numbers.T):
        common = int(np.bitwise_and.reduce(plane))
        varying = int(np.bitwise_or.reduce(plane)) & ~common
        kept = np.packbits(plane & varying) if varying.bit_count() <= 1 else plane
        planes.append(bytes([common, varying]) + _deflated(kept))
    return planes


def _deflated(plane: Array) -> bytes:
    """Planes repeat no phrases, so the slow search for those is left out."""
    sample = plane[:: len(plane) // _SAMPLED_BYTES + 1]
    chance = np.square(np.bincount(sample) / len(sample)).sum()
    strategy = zlib.Z_RLE if chance > _OF_RUNS else zlib.Z_HUFFMAN_ONLY
    compressor = zlib.compressobj(int(chance > _OF_NOISE), wbits=_RAW_DEFLATE, strategy=strategy)
    return compressor.compress(plane.data) + compressor.flush()


def _inflated(deflated: Array, length: int) -> Array:
    (common, varying), kept = deflated[:2], np.frombuffer(zlib.decompress(deflated[2:].data, _RAW_DEFLATE), np.uint8)
    plane: Array = np.unpackbits(kept)[:length] * varying | common if int(varying).bit_count() <= 1 else kept
    require(len(plane) == length, "the size of a compressed array")
    return plane
