"""scikit-learn's multi-layer perceptron, for stacks of dense layers with one activation."""

import warnings

from sklearn.neural_network import MLPClassifier, MLPRegressor

from benchmarks.job import Job, Runner, Unsupported


def prepare(job: Job) -> Runner:
    activation, *others = {node.kind for node in job.nodes} - {"dense"} or {"identity"}
    if others or activation not in ("identity", "relu", "tanh"):
        raise Unsupported
    regression = job.loss == "mean_squared_error"
    model = (MLPRegressor if regression else MLPClassifier)(
        hidden_layer_sizes=[node.options.units for node in job.nodes[:-1] if node.kind == "dense"],
        activation=activation,
        solver=job.optimizer,
        learning_rate_init=job.optimizer_options.learning_rate,
        batch_size=job.batch_size,
        alpha=0,
        momentum=0,
        n_iter_no_change=10**9,
        warm_start=True,
    )

    def train(epochs: int) -> float:
        with warnings.catch_warnings(action="ignore"):  # that it has not converged
            return model.set_params(max_iter=epochs).fit(job.x, job.y.squeeze()).loss_

    train(1)  # it has no weights to predict with until then
    return Runner(train, model.predict if regression else model.predict_proba)
