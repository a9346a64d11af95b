"""What `graphc train specs/mnist.yaml` does, in JAX alone. It skips each epoch's last 16 rows, to compile once."""

import idx
import jax
import jax.numpy as jnp
import numpy as np


def scores(weights, images, labels):
    hidden = jax.nn.relu(images / 255 @ weights[0] + weights[1])
    logs = jax.nn.log_softmax(hidden @ weights[2] + weights[3])
    return -jnp.take_along_axis(logs, labels[:, None].astype(int), 1).mean(), (logs.argmax(1) == labels).mean()


@jax.jit
def epoch(weights, images, labels, batches):
    def step(weights, rows):
        result, gradients = jax.value_and_grad(scores, has_aux=True)(weights, images[rows], labels[rows])
        return [weight - 0.01 * gradient for weight, gradient in zip(weights, gradients, strict=True)], result

    return jax.lax.scan(step, weights, batches)


def layer(inputs, units):
    bound = (6 / (inputs + units)) ** 0.5
    return random.uniform(-bound, bound, (inputs, units)).astype(np.float32), np.zeros(units, np.float32)


random, evaluate = np.random.default_rng(0), jax.jit(scores)
weights = [*layer(784, 128), *layer(128, 10)]
images, labels = idx.read("train")
training, validation = jax.device_put([(images[:50_000], labels[:50_000]), (images[50_000:], labels[50_000:])])
for _ in range(10):
    weights, results = epoch(weights, *training, random.permutation(50_000)[:-16].reshape(-1, 64))
    print(*np.mean(jax.device_get(results), 1), *evaluate(weights, *validation))
print(*evaluate(weights, *idx.read("t10k")))
np.savez("weights.npz", *weights)
