"""The sweep of benchmarks/scaling.py, as a user of scikit-learn or of JAX would write it.

python housing.py sklearn|jax CSV EPOCHS BATCH_SIZE WIDTH RATE ...
"""

import sys
import warnings

import numpy as np
import pandas as pd

FOLDS = 5
peer, path, *numbers = sys.argv[1:]
(epochs, batch_size, width), rates = map(int, numbers[:3]), list(map(float, numbers[3:]))
frame = pd.read_csv(path)
y = frame.pop("median_house_value").to_numpy(np.float32)
x = pd.get_dummies(frame).to_numpy(np.float32)


def with_sklearn():
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.impute import SimpleImputer
    from sklearn.model_selection import GridSearchCV, KFold
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    network = MLPRegressor(
        hidden_layer_sizes=(width, width), alpha=0, batch_size=batch_size, max_iter=epochs, n_iter_no_change=epochs
    )
    regressor = TransformedTargetRegressor(network, transformer=StandardScaler())
    search = GridSearchCV(
        make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), regressor),
        {"transformedtargetregressor__regressor__learning_rate_init": rates},
        scoring="neg_root_mean_squared_error",
        cv=KFold(FOLDS, shuffle=True, random_state=0),
        n_jobs=-1,
    )
    with warnings.catch_warnings(action="ignore"):
        return -search.fit(x, y).best_score_


def with_jax():
    """All the models in one compiled scan. It is spared the last fit, of the winner on all rows."""
    import jax
    import jax.numpy as jnp
    import optax

    parts = np.random.default_rng(0).permutation(len(x))[: len(x) // FOLDS * FOLDS].reshape(FOLDS, -1)
    trains = np.stack([np.delete(parts, fold, 0).ravel() for fold in range(FOLDS)])
    filled = np.stack([np.where(np.isnan(x), np.nanmedian(x[rows], 0), x) for rows in trains])
    xs = np.stack(
        [(each - each[rows].mean(0)) / (each[rows].std(0) + 1e-9) for each, rows in zip(filled, trains, strict=True)]
    )
    ys = np.stack([(y - y[rows].mean()) / y[rows].std() for rows in trains])
    steps, sizes = trains.shape[1] // batch_size, [x.shape[1], width, width, 1]

    def loss(layers, inputs, targets):
        for kernel, bias in layers[:-1]:
            inputs = jax.nn.relu(inputs @ kernel + bias)
        return jnp.mean(((inputs @ layers[-1][0] + layers[-1][1])[:, 0] - targets) ** 2)

    def trial(rate, inputs, targets, train, held):
        optimizer, draw = optax.adam(rate), jax.nn.initializers.glorot_uniform()
        layers = [(draw(jax.random.key(i), sizes[i : i + 2]), jnp.zeros(sizes[i + 1])) for i in range(3)]

        def step(carry, rows):
            layers, moments = carry
            changes, moments = optimizer.update(jax.grad(loss)(layers, inputs[rows], targets[rows]), moments)
            return (optax.apply_updates(layers, changes), moments), None

        def epoch(carry, key):
            return jax.lax.scan(
                step, carry, jax.random.permutation(key, train)[: steps * batch_size].reshape(steps, -1)
            )

        (layers, _), _ = jax.lax.scan(
            epoch, (layers, optimizer.init(layers)), jax.random.split(jax.random.key(0), epochs)
        )
        return loss(layers, inputs[held], targets[held])

    every = jax.jit(jax.vmap(jax.vmap(trial, (None, 0, 0, 0, 0)), (0, None, None, None, None)))
    return float((np.sqrt(every(jnp.array(rates), xs, ys, trains, parts)) * y[trains].std(1)).mean(1).min())


print({"sklearn": with_sklearn, "jax": with_jax}[peer]())
