import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_a3c.algorithms.muon import orthogonalized
from tests.lab import Lab


def by_svd(kernel):
    """Puts each singular value through the polynomial, one block at a time."""
    matrix, steps = kernel.reshape(-1, kernel.shape[-1]).astype(np.float64), []
    width = 64 if len(matrix) > 64 else matrix.shape[1]
    for start in range(0, matrix.shape[1], width):
        u, values, v = np.linalg.svd(matrix[:, start : start + width], full_matrices=False)
        values /= np.linalg.norm(values) + 1e-7
        for _ in range(5):
            values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
        steps.append(u * values @ v)
    size = max(len(matrix), min(width, matrix.shape[1]))
    return 0.2 * np.sqrt(size) * np.hstack(steps).reshape(kernel.shape)


@pytest.mark.parametrize("shape", [(6, 6, 2, 16), (512, 256), (4, 64), (30, 99), (70, 99), (5, 1)])
def test_the_step_matches_a_singular_value_decomposition(shape):
    random = np.random.default_rng(0)
    full = random.normal(size=shape)
    rank_one = np.multiply.outer(random.normal(size=shape[:-1]), random.normal(size=shape[-1]))
    # A layer with no gradient has a momentum that fades through every size, down to 0.
    for kernel in (full, rank_one, rank_one + 0.01 * full, 1e-20 * full, 0 * full):
        step = orthogonalized(tf.constant(kernel, tf.float32))
        np.testing.assert_allclose(step, by_svd(kernel), atol=0.01)


@pytest.mark.parametrize("shape", [(512, 64), (4, 64), (72, 16)])
@pytest.mark.parametrize("decay", [1.0, 0.8, 0.3, 0.0])
def test_the_step_stays_orthogonal_in_tf32_products(shape, decay, monkeypatch):
    def tf32(matrix):
        """Rounds to a mantissa of 10 bits."""
        bits = np.asarray(matrix, np.float32).view(np.uint32)
        return ((bits + 0x1000) & 0xFFFFE000).view(np.float32)

    exact = tf.matmul
    monkeypatch.setattr(tf, "matmul", lambda a, b, **options: exact(tf32(a), tf32(b), **options))
    u, values, v = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    kernel = u * decay ** np.arange(len(values)) @ v
    step = orthogonalized(tf.constant(kernel, tf.float32)).numpy()
    size = 0.2 * np.sqrt(max(shape))
    assert np.linalg.norm(step, 2) < 1.25 * size  # the polynomial itself reaches 1.2
    assert 0 < np.linalg.norm(step - by_svd(kernel), 2) < 0.1 * size


def test_hidden_kernels_move_as_with_keras_muon_and_the_rest_as_with_adam():
    settings = {"optimizer": "muon", "learning_rate": 0.001, "max_grad_norm": None}
    lab = Lab("tests.tasks:Recall", lstm_units=4, **settings)
    weights = lab.network.named_trainable_weights()
    ours, copies = lab.learner.algorithm.optimizer, []
    for name, weight in weights.items():
        keras_optimizer = keras.optimizers.Adam(0.001, epsilon=1e-5)
        if weight.shape.rank == 2 and name not in ("policy_head.0", "value_head.0"):
            keras_optimizer = keras.optimizers.Muon(0.001, momentum=0.9, weight_decay=None)
        copies.append((keras.Variable(weight.numpy()), keras_optimizer))
    random = np.random.default_rng(0)
    for _ in range(3):
        gradients = [random.normal(size=w.shape).astype(np.float32) for w in weights.values()]
        ours.apply(gradients, tf.constant(1.0))
        for (copy, keras_optimizer), gradient in zip(copies, gradients, strict=True):
            keras_optimizer.apply([tf.constant(gradient)], [copy])
    for (name, weight), (copy, _) in zip(weights.items(), copies, strict=True):
        np.testing.assert_allclose(weight, copy.numpy(), atol=1e-5, err_msg=name)
