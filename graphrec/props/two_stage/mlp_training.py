"""Fits an `Mlp` by AdamW, on the logistic loss summed over every eligible prop."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Sparse
from graphrec.jit import compile_fastmath_loop_kernel
from graphrec.learning.sparse_products import CsrArrays, get_csr_arrays
from graphrec.props.dataset import PropDataset
from graphrec.props.embedding import add_embedding
from graphrec.props.features.states import INELIGIBLE, STATE_COUNT
from graphrec.props.two_stage.mlp import Mlp

_WARM_UP_STEPS = 30
_DROPOUT_POOL_SIZE = 1 << 20
_MAX_PRIOR_ENTRIES = 3_000_000
_PRIOR_PSEUDO_COUNT = 3


@dataclass(frozen=True)
class MlpConfig:
    """The MLP's hyperparameters."""

    hidden_size: int = 256
    step_count: int = 2_000
    batch_size: int = 512
    learning_rate: float = 0.005
    """The peak of a linear warm-up and a linear decay to zero."""
    input_weight_decay: float = 0.5
    weight_decay: float = 0.15
    input_dropout: float = 0.2
    hidden_dropout: float = 0.15


class MlpGradients(NamedTuple):
    """The gradient of the loss with respect to each `Mlp` field of the same name, in that field's shape."""

    embedded_bags: Floats
    """[rows, hidden size], with respect to `bags @ embedding`. The embedding's gradient is `bags.T` times this."""
    dense_weights: Floats
    hidden_weights: Floats
    hidden_bias: Floats
    output_weights: Floats
    output_bias: Floats
    state_bias: Floats


def fit_mlp(
    dataset: PropDataset,
    content_features: Sparse,
    rows: Ints,
    config: MlpConfig,
    seed: int,
    initial_mlp: Mlp | None = None,
) -> Mlp:
    """Return an MLP fitted on `rows` of `dataset`, from the weights of `initial_mlp` or else from random ones.

    `content_features` is [labels, content features]. A prop's output weights are its own plus those of its content
    features, so a prop with few sales shares weights with similar props.
    """
    rng = np.random.default_rng(seed)
    initial_mlp = initial_mlp or _initialize_mlp(dataset, rows, config.hidden_size, rng)
    trainer = _MlpTrainer(initial_mlp, content_features, config, rng)
    epoch_count = -(-config.step_count * config.batch_size // len(rows))
    shuffled_rows = np.concatenate([rng.permutation(rows) for _ in range(epoch_count)])
    for step in range(config.step_count):
        batch = shuffled_rows[step * config.batch_size : (step + 1) * config.batch_size]
        learning_rate = config.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1 - step / config.step_count)
        bags, dense_inputs = dataset.get_pooled_bags(batch), dataset.get_dense_inputs(batch)
        trainer.train_batch(bags, dense_inputs, dataset.states[batch], dataset.labels[batch], learning_rate)
    return trainer.build_mlp()


def compute_gradients(
    mlp: Mlp, bags: Sparse, dense_inputs: Floats, states: Ints, labels: Sparse, dropout_mask: Floats | None = None
) -> MlpGradients:
    """Return the gradients of the logistic loss, summed over the eligible entries of the binary [rows, labels]."""
    first_layer, second_layer, residual_sum, log_odds = mlp.compute_activations(
        bags, dense_inputs, states, dropout_mask
    )
    log_odds_gradient = 1 / (1 + np.exp(-np.clip(log_odds, -20, 20))) - labels.toarray()
    output_gradient = np.zeros((len(log_odds), len(mlp.output_weights)), np.float32)
    state_bias_gradient = np.zeros_like(mlp.state_bias)
    _backpropagate_state_terms(log_odds_gradient, states, output_gradient, state_bias_gradient)
    residual_gradient = output_gradient @ mlp.output_weights
    # These two are with respect to each layer's input to relu.
    second_gradient = residual_gradient * (second_layer > 0)
    first_gradient = (residual_gradient + second_gradient @ mlp.hidden_weights.T) * (first_layer > 0)
    if dropout_mask is not None:
        first_gradient *= dropout_mask
    return MlpGradients(
        embedded_bags=first_gradient,
        dense_weights=dense_inputs.T @ first_gradient,
        hidden_weights=first_layer.T @ second_gradient,
        hidden_bias=second_gradient.sum(axis=0, keepdims=True),
        output_weights=output_gradient.T @ residual_sum,
        output_bias=output_gradient.sum(axis=0, keepdims=True).T,
        state_bias=state_bias_gradient,
    )


def _initialize_mlp(dataset: PropDataset, rows: Ints, size: int, rng: np.random.Generator) -> Mlp:
    """Return an MLP of hidden size `size` with random weights, and with the output bias that `rows` give."""
    feature_count, label_count = dataset.context.shape[1], dataset.labels.shape[1]
    dense_input_count = dataset.get_dense_inputs(rows[:0]).shape[1]
    return Mlp(
        embedding=rng.normal(0, 0.03, (feature_count, size)),
        dense_weights=rng.normal(0, 0.03, (dense_input_count, size)),
        hidden_weights=rng.normal(0, np.sqrt(2 / size), (size, size)),
        hidden_bias=np.zeros((1, size)),
        output_weights=rng.normal(0, 0.01, (label_count + STATE_COUNT, size)),
        output_bias=_compute_initial_bias(dataset, rows)[:, np.newaxis],
        state_bias=np.zeros((label_count, STATE_COUNT)),
    )


def _compute_initial_bias(dataset: PropDataset, rows: Ints) -> Floats:
    """Return the [labels + states] initial output bias from counts, as a short run could not learn such large values.

    A rate for each label and a factor for each state are fitted alternately, so that their products match the purchase
    counts of both.
    """
    label_count = dataset.states.shape[1]
    rows = rows[:: 1 + len(rows) * label_count // _MAX_PRIOR_ENTRIES]
    states = dataset.states[rows]
    positive_rows, positive_labels = dataset.labels[rows].nonzero()
    flat_indices = (np.arange(label_count) * STATE_COUNT + states).ravel()
    exposures = np.bincount(flat_indices, minlength=label_count * STATE_COUNT).reshape(label_count, STATE_COUNT)
    exposures = exposures * (np.arange(STATE_COUNT) != INELIGIBLE)
    base_rate = len(positive_rows) / max(exposures.sum(), 1)
    label_counts = np.bincount(positive_labels, minlength=label_count) + _PRIOR_PSEUDO_COUNT
    state_counts = np.bincount(states[positive_rows, positive_labels], minlength=STATE_COUNT) + _PRIOR_PSEUDO_COUNT
    state_factors = np.ones(STATE_COUNT)
    for _ in range(3):
        label_rates = label_counts / (exposures @ state_factors + _PRIOR_PSEUDO_COUNT / base_rate)
        state_factors = state_counts / (label_rates @ exposures + _PRIOR_PSEUDO_COUNT)
    return np.log(np.append(label_rates, state_factors))


class _AdamParameter:
    """A weight matrix, with Adam's first and second moments of its gradient."""

    def __init__(self, weights: Floats, weight_decay: float = 0.0) -> None:
        self.weights = weights.astype(np.float32, order="C")
        self._moments = np.zeros((2, *weights.shape), np.float32)
        self._weight_decay = np.float32(weight_decay)
        indices = np.arange(len(weights) + 1, dtype=np.int32)
        self._identity_rows = indices, indices, np.ones(len(weights), np.float32)

    def apply_gradient(self, gradient: Floats, learning_rate: float, inputs: Sparse | None = None) -> None:
        """Take one step. With `inputs`, the gradient is `inputs.T @ gradient`, and rows with no input do not change."""
        rows = self._identity_rows if inputs is None else get_csr_arrays(inputs.tocsc())
        buffer = np.empty((1, gradient.shape[1]), np.float32)
        _apply_adam_step(
            self.weights, self._moments, rows, gradient, buffer, np.float32(learning_rate), self._weight_decay
        )


class _MlpTrainer:
    """The parameters and the optimizer state of one MLP."""

    def __init__(self, mlp: Mlp, content_features: Sparse, config: MlpConfig, rng: np.random.Generator) -> None:
        self._embedding = _AdamParameter(mlp.embedding, config.input_weight_decay)
        self._dense_weights = _AdamParameter(mlp.dense_weights, config.input_weight_decay)
        self._hidden_weights = _AdamParameter(mlp.hidden_weights, config.weight_decay)
        self._hidden_bias = _AdamParameter(mlp.hidden_bias)
        self._output_weights = _AdamParameter(mlp.output_weights, config.weight_decay)
        self._transposed_output_bias = _AdamParameter(mlp.output_bias.T)
        self._state_bias = _AdamParameter(mlp.state_bias, config.weight_decay)
        content_shape = content_features.shape[1], config.hidden_size
        self._content_weights = _AdamParameter(np.zeros(content_shape), config.weight_decay)
        self._content_features = content_features
        self._rng = rng
        uniform = rng.random(_DROPOUT_POOL_SIZE, dtype=np.float32)
        self._input_dropout_pool = (uniform >= config.input_dropout) / np.float32(1 - config.input_dropout)
        self._hidden_dropout_pool = (uniform >= config.hidden_dropout) / np.float32(1 - config.hidden_dropout)

    def build_mlp(self) -> Mlp:
        """Return the current network, with the content weights added into the output weights."""
        output_weights = self._output_weights.weights.copy()
        output_weights[:-STATE_COUNT] += self._content_features @ self._content_weights.weights
        return Mlp(
            embedding=self._embedding.weights,
            dense_weights=self._dense_weights.weights,
            hidden_weights=self._hidden_weights.weights,
            hidden_bias=self._hidden_bias.weights,
            output_weights=output_weights,
            output_bias=self._transposed_output_bias.weights.T,
            state_bias=self._state_bias.weights,
        )

    def train_batch(
        self, bags: Sparse, dense_inputs: Floats, states: Ints, labels: Sparse, learning_rate: float
    ) -> None:
        """Take one AdamW step. Input dropout modifies `bags` in place."""
        mlp = self.build_mlp()
        bags.data *= self._sample_dropout_mask(self._input_dropout_pool, bags.data.shape)
        bags.eliminate_zeros()
        dense_inputs = dense_inputs * self._sample_dropout_mask(self._input_dropout_pool, dense_inputs.shape)
        hidden_shape = len(dense_inputs), len(mlp.hidden_weights)
        dropout_mask = self._sample_dropout_mask(self._hidden_dropout_pool, hidden_shape)
        gradients = compute_gradients(mlp, bags, dense_inputs, states, labels, dropout_mask)

        self._embedding.apply_gradient(gradients.embedded_bags, learning_rate, inputs=bags)
        self._dense_weights.apply_gradient(gradients.dense_weights, learning_rate)
        self._hidden_weights.apply_gradient(gradients.hidden_weights, learning_rate)
        self._hidden_bias.apply_gradient(gradients.hidden_bias, learning_rate)
        self._output_weights.apply_gradient(gradients.output_weights, learning_rate)
        self._transposed_output_bias.apply_gradient(gradients.output_bias.T, learning_rate)
        self._state_bias.apply_gradient(gradients.state_bias, learning_rate)
        label_gradient = gradients.output_weights[:-STATE_COUNT]
        self._content_weights.apply_gradient(label_gradient, learning_rate, inputs=self._content_features)

    def _sample_dropout_mask(self, pool: Floats, shape: tuple[int, ...]) -> Floats:
        """Return a random slice of a precomputed `pool`, as new random numbers would cost more than the step."""
        size = int(np.prod(shape))
        tail = pool[self._rng.integers(max(len(pool) - size, 1)) :]
        return (tail[:size] if size <= len(tail) else np.resize(tail, size)).reshape(shape)


@compile_fastmath_loop_kernel
def _backpropagate_state_terms(
    log_odds_gradient: Floats, states: Ints, output_gradient: Floats, state_bias_gradient: Floats
) -> None:
    """Fill the last two arrays, which must be zero, from the eligible entries of `log_odds_gradient`."""
    label_count = states.shape[1]
    for row in range(len(states)):
        for label in range(label_count):
            state = states[row, label]
            gradient = log_odds_gradient[row, label]
            if state != INELIGIBLE:
                output_gradient[row, label] = gradient
                output_gradient[row, label_count + state] += gradient
                state_bias_gradient[label, state] += gradient


@compile_fastmath_loop_kernel
def _apply_adam_step(
    weights: Floats, moments: Floats, rows: CsrArrays, gradients: Floats, buffer: Floats, rate: Any, decay: Any
) -> None:
    """Update each row r of `weights` with the gradient `rows[r] @ gradients`. `decay` is the weight decay."""
    starts = rows[0]
    for row in range(len(weights)):
        if starts[row] == starts[row + 1]:
            continue
        for i in range(weights.shape[1]):
            buffer[0, i] = 1e-12  # Keeps the moments from becoming denormal numbers, which are slow.
        add_embedding(rows, row, gradients, buffer, 0)
        for i in range(weights.shape[1]):
            gradient = buffer[0, i]
            first_moment = np.float32(0.9) * moments[0, row, i] + np.float32(0.1) * gradient
            second_moment = np.float32(0.99) * moments[1, row, i] + np.float32(0.01) * gradient * gradient
            moments[0, row, i] = first_moment
            moments[1, row, i] = second_moment
            direction = np.divide(first_moment, np.sqrt(second_moment) + np.float32(1e-4))
            weights[row, i] -= rate * (direction + decay * weights[row, i])
