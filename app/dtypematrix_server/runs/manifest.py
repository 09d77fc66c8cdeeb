"""The ids of a run's results, packed: sorted, as little-endian 64-bit gaps, compressed with zlib.

Results that arrived together have neighbouring ids, so 14,000 of them pack into a few hundred bytes.
"""

import struct
import zlib
from collections.abc import Iterable
from itertools import accumulate, pairwise


def pack(ids: Iterable[int]) -> bytes:
    gaps = [after - before for before, after in pairwise([0, *sorted(ids)])]
    return zlib.compress(struct.pack(f"<{len(gaps)}Q", *gaps))


def unpack(manifest: bytes) -> list[int]:
    return list(accumulate(gap for (gap,) in struct.iter_unpack("<Q", zlib.decompress(manifest))))
