"""Sets of ids, packed small enough to keep one with every run."""

import struct
import zlib
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import accumulate, pairwise


def pack_ids(ids: Iterable[int]) -> bytes:
    """Sorted, as little-endian 64-bit gaps, compressed. Results that arrived together have neighbouring ids."""
    gaps = [after - before for before, after in pairwise([0, *sorted(ids)])]
    return zlib.compress(struct.pack(f"<{len(gaps)}Q", *gaps))


def unpack_ids(packed: bytes) -> list[int]:
    data = zlib.decompress(packed)
    return list(accumulate(struct.unpack(f"<{len(data) // 8}Q", data)))


def pack_bits(ids: Collection[int]) -> bytes:
    """A little-endian bitmap, compressed. It suits cells, whose ids stay small."""
    bits = bytearray(max(ids, default=0) // 8 + 1)
    for each in ids:
        bits[each >> 3] |= 1 << (each & 7)
    return zlib.compress(bits)


# Most runs of a fleet cover the very same cells, and then share one bitmap in memory.
unpack_bits = lru_cache(maxsize=256)(zlib.decompress)


def has_bit(bits: bytes, position: int) -> bool:
    return position >> 3 < len(bits) and bool(bits[position >> 3] >> (position & 7) & 1)
