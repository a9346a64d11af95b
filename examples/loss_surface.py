"""Why data is standardised: ten lines from flipper length to body mass, each fitted from a random start.

In millimetres and grams the loss is a long, narrow valley. A rate that is safe across it is far too small to move
along it, so each line stalls where it lands. Standardised, the valley is a round bowl, and all ten reach its bottom.

Needs the `plots` extra, and writes loss_surface.png.
"""

from pathlib import Path

from matplotlib import pyplot

import graphc as gc

SPEC = Path(__file__).parents[1] / "specs" / "penguin_line.yaml"


def fit_line(seed, normalize, rate, slopes, intercepts):
    model = gc.load(
        SPEC,
        [
            f"data.normalize={normalize}",
            f"nodes.dense_0.kernel_initializer={{uniform: {{low: {slopes[0]}, high: {slopes[1]}}}}}",
            f"nodes.dense_0.bias_initializer={{uniform: {{low: {intercepts[0]}, high: {intercepts[1]}}}}}",
        ],
    )
    model.fit(seed=seed, optimizer=gc.SGD(rate), record=["dense_0.kernel", "dense_0.bias"], progress=False)
    return model


experiments = {
    "raw": {"normalize": "none", "rate": 5e-6, "slopes": (-20, 100), "intercepts": (-15_000, 5_000)},
    "standardised": {"normalize": "standard", "rate": 0.1, "slopes": (-2, 4), "intercepts": (-3, 3)},
}
figure, panels = pyplot.subplots(1, 2, figsize=(12, 4.8), layout="constrained")
for axes, (title, experiment) in zip(panels, experiments.items(), strict=True):
    models = [fit_line(seed, **experiment) for seed in range(10)]
    errors = [model.history["rmse"][-1] for model in models]
    print(f"{title}: after 100 steps, the ten lines miss by {min(errors):.0f} to {max(errors):.0f} g (RMSE)")
    models[0].plot_loss_surface(
        over=["dense_0.kernel", "dense_0.bias"], histories=[model.history for model in models], axes=axes
    )
    axes.set(title=f"{title} data", xlabel="slope", ylabel="intercept")

figure.savefig("loss_surface.png", dpi=120)
print("wrote loss_surface.png")
