"""A trained sequence model: `logit[j] = network(the history's embeddings) . embeddings[j] + log_prior[j]`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.learning.sequence.network import Parameters, run_forward
from graphrec.learning.serialization import register_type

INPUT_SCALE = np.float32(10)
"""The network's input is an item's embedding multiplied by this."""
_MAX_BATCH_TOKENS = 1024
"""It keeps the activations in the processor's cache."""
_QUANTIZED_NORM = 4000
"""The square of this, with the rounding error, is below 2 ** 24, up to which float32 holds every integer."""


@register_type("sequence_model")
@dataclass(frozen=True)
class SequenceModel:
    """The item embeddings, which the input and the output share, and the network."""

    embeddings: Floats
    """[items, rank], from `quantize_vectors`."""
    log_prior: Floats
    """[items]"""
    parameters: Parameters
    max_length: int
    """Only this many of a history's latest items are read."""

    @cached_property
    def embedding_norms(self) -> Floats:
        """[items]"""
        return np.asarray(np.sqrt(np.vecdot(self.embeddings, self.embeddings)))

    def encode_histories(self, items: Ints, offsets: Ints) -> Floats:
        """Return the vector of each history, [histories, rank], which is zero for an empty one.

        History i is `items[offsets[i] : offsets[i + 1]]`, in chronological order. Its vector is quantized, and bitwise
        independent of the other histories.
        """
        lengths = np.minimum(np.diff(offsets), self.max_length)
        vectors = np.zeros((len(lengths), self.embeddings.shape[1]), np.float32)
        for length in set(lengths.tolist()) - {0}:
            all_rows = np.flatnonzero(lengths == length)
            batch_size = -(-_MAX_BATCH_TOKENS // length)
            for start in range(0, len(all_rows), batch_size):
                rows = all_rows[start : start + batch_size]
                inputs = self.embeddings[items[offsets[rows + 1, None] + np.arange(-length, 0)]] * INPUT_SCALE
                is_start = np.arange(len(rows) * length) % length == 0
                vectors[rows] = run_forward(self.parameters, inputs, is_start).outputs[:, -1]
        return quantize_vectors(vectors)

    def compute_logits(self, vectors: Floats, item_count: int | None = None) -> Floats:
        """Return [histories, items]: the logits of the first `item_count` items, or of all, after each of `vectors`."""
        logits: Floats = vectors @ self.embeddings[:item_count].T
        logits += self.log_prior[:item_count]
        return logits


def quantize_vectors(vectors: Floats) -> Floats:
    """Return `vectors`, [rows, rank], each rounded to a multiple of a power of two near 1/4,000 of its norm.

    By the Cauchy-Schwarz inequality, every partial sum of the dot product of two such vectors is exact in float32. So
    the product does not depend on the order of summation, which BLAS chooses by the batch size and the thread count.
    """
    _, exponents = np.frexp(np.sqrt(np.vecdot(vectors, vectors))[:, None] / _QUANTIZED_NORM)
    return np.asarray(np.ldexp(np.rint(np.ldexp(vectors, -exponents)), exponents))
