"""An item's long values: its description, other free text, and its embedding.

They can be a hundred times the size of the rest of a catalogue, so they stay in the store until a caller reads them.
"""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from graphrec.domain.arrays import Floats
from graphrec.domain.schema import ItemKey

type Content = str | bytes
"""A text, or an embedding as `encode_embedding` returns it."""
type ContentReader = Callable[[str, Sequence[ItemKey]], list[Content | None]]
"""Takes a column name and item keys, and returns each item's stored value."""

DESCRIPTION = "description"
EMBEDDING = "embedding"
EMBEDDING_DTYPE = np.dtype("<f4")


def encode_embedding(vector: Sequence[float] | Floats) -> bytes:
    """Return `vector` as little-endian float32 bytes."""
    return np.asarray(vector, EMBEDDING_DTYPE).tobytes()


def compute_content_digest(content: Content) -> int:
    """Return a 63-bit hash of `content`, which is the same in every process."""
    data = content.encode() if isinstance(content, str) else content
    return int.from_bytes(hashlib.sha256(data).digest()[:8]) >> 1
