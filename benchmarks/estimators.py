"""`GraphClassifier` beside scikit-learn's `MLPClassifier`: whole fits with equal settings, on 20,000 rows."""

import time
import warnings
from collections.abc import Iterator

from benchmarks import timing
from benchmarks.plan import Plan, chosen
from benchmarks.results import Row

ROWS, EPOCHS = 20_000, 20
CASES = {"fit_default": ((100,), 200), "fit_small_batches": ((64, 64), 32)}
"""The hidden layers and the batch size. The first are `MLPClassifier`'s own defaults."""


def measure(plan: Plan) -> Iterator[Row]:
    for name, (hidden, batch_size) in CASES.items():
        if chosen(name, plan.only):
            figures, scores = {}, []
            for contender in filter(plan.runs, ("graphc", "sklearn")):
                fits = [timing.in_process_of(contender, fit, hidden, batch_size) for _ in range(2 + plan.rounds)]
                figures[contender], accuracy = min(fits)
                scores.append(f"{accuracy:.3f}")
            about = f"hidden {hidden}, batches of {batch_size}; test accuracy {' and '.join(scores)}"
            yield Row("estimators", name, "s", figures, about)


def fit(contender: str, hidden: tuple[int, ...], batch_size: int) -> tuple[float, float]:
    """Seconds, and the accuracy on held-out rows. Both get float32, in which `MLPClassifier` is faster."""
    from sklearn.datasets import make_classification
    from sklearn.neural_network import MLPClassifier

    from graphc.sklearn import GraphClassifier

    x, y = make_classification(ROWS + 5_000, 30, n_informative=15, n_classes=3, random_state=0)
    x = ((x - x.mean(0)) / x.std(0)).astype("float32")
    shared = {"hidden_layer_sizes": hidden, "batch_size": batch_size, "random_state": 0}
    if contender == "graphc":
        estimator = GraphClassifier(epochs=EPOCHS, **shared)
    else:
        estimator = MLPClassifier(max_iter=EPOCHS, n_iter_no_change=EPOCHS, alpha=0, **shared)
    with warnings.catch_warnings(action="ignore"):  # that it has not converged
        start = time.perf_counter()
        estimator.fit(x[:ROWS], y[:ROWS])
        return time.perf_counter() - start, estimator.score(x[ROWS:], y[ROWS:])
