"""Keras on JAX, compiled, with many steps to a call."""

import os
from typing import Any

from benchmarks.job import Job, Node, Runner, evaluate

os.environ["KERAS_BACKEND"] = "jax"

import keras
from keras import layers


def _apply(node: Node, x: Any, *others: Any) -> Any:
    o = node.options
    if node.kind == "attention":
        return layers.MultiHeadAttention(o.heads, x.shape[-1] // o.heads)(x, x)
    builders = {
        "dense": lambda: layers.Dense(o.units),
        "conv": lambda: layers.Conv2D(o.filters, o.kernel_size, padding=o.padding),
        "max_pool": lambda: layers.MaxPool2D(o.kernel_size),
        "global_avg_pool": layers.GlobalAvgPool2D if x.ndim == 4 else layers.GlobalAvgPool1D,
        "batch_norm": lambda: layers.BatchNormalization(momentum=1 - o.momentum, epsilon=o.epsilon),
        "layer_norm": lambda: layers.LayerNormalization(epsilon=o.epsilon),
        "embedding": lambda: layers.Embedding(o.vocab_size, o.size),
        "lstm": lambda: layers.LSTM(o.units),
        "flatten": layers.Flatten,
        "add": layers.Add,
    }
    layer = builders[node.kind]() if node.kind in builders else layers.Activation(node.kind)
    return layer([x, *others] if others else x)


def prepare(job: Job) -> Runner:
    x = keras.Input(job.x.shape[1:], dtype=job.x.dtype.name)
    model, rate = keras.Model(x, evaluate(job.nodes, x, _apply)), job.optimizer_options.learning_rate
    model.compile(
        keras.optimizers.SGD(rate) if job.optimizer == "sgd" else keras.optimizers.Adam(rate, epsilon=1e-8),
        "mse" if job.loss == "mean_squared_error" else keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        steps_per_execution=job.steps,
        jit_compile=True,
    )

    def train(epochs: int) -> float:
        return model.fit(job.x, job.y, job.batch_size, epochs, verbose=0).history["loss"][-1]

    # `predict_on_batch` fails on a model that runs many steps to a call.
    return Runner(train, keras.Model(model.input, model.output).predict_on_batch)
