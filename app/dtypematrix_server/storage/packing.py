"""Sets of ids, packed small enough to keep one with every run."""

import struct
import zlib
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np


def pack_ids(ids: Iterable[int]) -> bytes:
    """Compress the gaps between the sorted ids, as little-endian 64-bit numbers. Most of the gaps are 1."""
    gaps = [after - before for before, after in pairwise([0, *sorted(ids)])]
    return zlib.compress(struct.pack(f"<{len(gaps)}Q", *gaps))


def unpack_ids(packed: bytes) -> list[int]:
    data = zlib.decompress(packed)
    return list(accumulate(struct.unpack(f"<{len(data) // 8}Q", data)))


def pack_bits(ids: Collection[int]) -> bytes:
    """Compress a little-endian bitmap. That suits cells, whose ids stay small."""
    bits = bytearray(max(ids, default=0) // 8 + 1)
    for each in ids:
        bits[each // 8] |= 1 << each % 8
    return zlib.compress(bits)


# Most runs of a fleet cover the very same cells, and then share one bitmap in memory.
unpack_bits = lru_cache(maxsize=256)(zlib.decompress)


def has_bit(bits: bytes, position: int) -> bool:
    byte = position // 8
    return byte < len(bits) and bits[byte] & (1 << position % 8) != 0


def set_bits(bits: bytes) -> list[int]:
    """Return the positions of the bits that are set."""
    unpacked = np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little")
    return np.flatnonzero(unpacked).tolist()
