"""A residual MLP over a pooled bag, which models the feature interactions that MIML's linear scores miss.

    h = relu(bag E + dense N)      u = h + relu(h H + b)      o = u O^T + c
    log-odds of prop j, given some purchase = o[j] + o[labels + state(j)] + T[j, state(j)]

state(j) is the player's state for prop j (see `features.states`). Its output is shared by all props, but depends on the
player.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Sparse
from graphrec.jit import compile_fastmath_loop_kernel, compile_loop_kernel
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse_products import CsrArrays, get_csr_arrays
from graphrec.props.embedding import add_embedding
from graphrec.props.features.states import STATE_COUNT


class MlpActivations(NamedTuple):
    """The results of a forward pass. The first three are [rows, hidden size]."""

    first_layer: Floats
    """h"""
    second_layer: Floats
    """relu(h H + b)"""
    residual_sum: Floats
    """u"""
    log_odds: Floats
    """[rows, labels]"""


@register_type("mlp")
@dataclass(frozen=True)
class Mlp:
    """The weights of the network."""

    embedding: Floats
    """E: [features, hidden size]"""
    dense_weights: Floats
    """N: [dense inputs, hidden size]"""
    hidden_weights: Floats
    """H: [hidden size, hidden size]"""
    hidden_bias: Floats
    """b: [1, hidden size]"""
    output_weights: Floats
    """O: [labels + states, hidden size]"""
    output_bias: Floats
    """c: [labels + states, 1]"""
    state_bias: Floats
    """T: [labels, states]"""

    def predict_log_odds(self, bags: Sparse, dense_inputs: Floats, states: Ints) -> Floats:
        """Return float32 [rows, labels]. A row's result does not depend on the other rows, even in its rounding."""
        return self._serving_mlp.compute_activations(bags, dense_inputs, states, multiply=_multiply_by_row).log_odds

    def compute_activations(
        self,
        bags: Sparse,
        dense_inputs: Floats,
        states: Ints,
        dropout_mask: Floats | None = None,
        multiply: Callable[[Floats, Floats], Floats] = np.matmul,
    ) -> MlpActivations:
        """Return the forward pass for [rows, features] `bags` and [rows, labels] `states`. `dropout_mask` scales h."""
        embedded = np.zeros((len(dense_inputs), self.embedding.shape[1]), np.float32)
        _embed_rows(get_csr_arrays(bags), self.embedding, embedded)
        first_layer = np.maximum(embedded + multiply(dense_inputs, self.dense_weights), 0)
        if dropout_mask is not None:
            first_layer *= dropout_mask
        second_layer = np.maximum(multiply(first_layer, self.hidden_weights) + self.hidden_bias, 0)
        residual_sum = first_layer + second_layer
        outputs = (multiply(residual_sum, self.output_weights.T) + self.output_bias.T).astype(np.float32, copy=False)
        _add_state_terms(outputs, np.ascontiguousarray(states), self.state_bias)
        return MlpActivations(first_layer, second_layer, residual_sum, outputs[:, :-STATE_COUNT])

    def remap_labels(self, label_weights: Sparse, offsets: Floats) -> Mlp:
        """Return an MLP whose outputs are the rows of `label_weights`, [items, labels], plus [items] `offsets`."""
        output_weights, output_bias = (
            np.vstack([label_weights @ weights[:-STATE_COUNT], weights[-STATE_COUNT:]], dtype=np.float32)
            for weights in (self.output_weights, self.output_bias)
        )
        output_bias[:-STATE_COUNT, 0] += offsets
        state_bias = np.ascontiguousarray(label_weights @ self.state_bias, dtype=np.float32)
        return replace(self, output_weights=output_weights, output_bias=output_bias, state_bias=state_bias)

    @cached_property
    def _serving_mlp(self) -> Mlp:
        """A copy in which the transpose of `output_weights` is contiguous."""
        return replace(self, output_weights=np.asfortranarray(self.output_weights))


def _multiply_by_row(inputs: Floats, weights: Floats) -> Floats:
    """Return the float32 `inputs @ weights`. Unlike BLAS, this skips the zeros that a ReLU leaves."""
    inputs, weights = np.ascontiguousarray(inputs, np.float32), np.ascontiguousarray(weights, np.float32)
    rows = np.empty(len(inputs) + 1, np.int32), np.empty(inputs.size, np.int32), np.empty(inputs.size, np.float32)
    output = np.zeros((len(inputs), weights.shape[1]), np.float32)
    _compress_rows(inputs, rows)
    _embed_rows(rows, weights, output)
    return output


@compile_loop_kernel
def _compress_rows(dense: Floats, output: CsrArrays) -> None:
    starts, columns, values = output
    starts[0] = count = 0
    for row in range(len(dense)):
        for column in range(dense.shape[1]):
            columns[count], values[count] = column, dense[row, column]
            count += dense[row, column] != 0
        starts[row + 1] = count


@compile_fastmath_loop_kernel
def _embed_rows(rows: CsrArrays, table: Floats, output: Floats) -> None:
    for row in range(len(output)):
        add_embedding(rows, row, table, output, row)


@compile_fastmath_loop_kernel
def _add_state_terms(outputs: Floats, states: Ints, state_bias: Floats) -> None:
    label_count = states.shape[1]
    for row in range(len(states)):
        for label in range(label_count):
            state = states[row, label]
            outputs[row, label] += outputs[row, label_count + state] + state_bias[label, state]
