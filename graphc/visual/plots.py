"""Charts, drawn by matplotlib. Each `draw_` function fills axes that it is given."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from graphc.extras import needs_extra
from graphc_runtime.errors import GraphcError
from graphc_runtime.trainer.epoch_log import EpochLog
from graphc_runtime.typing import Array
from graphc_runtime.wording import printable, quoted, suggestion

with needs_extra("plots", "plotting"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

if TYPE_CHECKING:
    from graphc.visual.surface import Surface

BLUE, ORANGE, GREY = "#3b6fd4", "#e07b28", "#8a94a3"
_PANELS_PER_ROW = 3
_WITHIN_PANEL = 0.25, 0.25, 0.7, 0.65
"""The left, bottom, width and height of a chart's axes, as shares of its room."""
_MOST_MARKERS = 30
_LOG_SCALE_FROM = 100
"""A loss that falls by this factor would look like an L on a linear scale."""


class _ShownOnce(Figure):
    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        """A notebook shows a cell's result and then every open figure, so this one closes when shown."""
        from matplotlib import pyplot

        pyplot.close(self)
        return {}


def new_figure(across: float, down: float, layout: str | None = None) -> Figure:
    """A figure that `pyplot.show()` will show."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=(across, down), layout=layout, FigureClass=_ShownOnce)


def panel(figure: Figure, number: int = 0, rows: int = 1, columns: int = 1) -> Axes:
    """Axes with fixed margins, since fitting them to the labels takes as long as drawing."""
    row, column = divmod(number, columns)
    left, bottom, across, down = _WITHIN_PANEL
    corner = (column + left) / columns, (rows - 1 - row + bottom) / rows
    return figure.add_axes((*corner, across / columns, down / rows))


def curve_names(history: EpochLog) -> list[str]:
    """A score and its `val_` twin share a chart."""
    names = history.metrics
    return [name for name in names if not (name.startswith("val_") and name.removeprefix("val_") in names)]


def curves(history: EpochLog, names: Sequence[str]) -> Figure:
    if not history.epochs:
        raise GraphcError("there is nothing to plot: the history has no epochs\nhelp: call `fit` first")
    if unknown := [name for name in names if name not in history.metrics]:
        raise GraphcError(
            f"the history has no score {quoted(str(unknown[0]))}; {suggestion(str(unknown[0]), history.metrics)}"
        )
    names = names or curve_names(history)
    rows, columns = math.ceil(len(names) / _PANELS_PER_ROW), min(len(names), _PANELS_PER_ROW)
    figure = new_figure(4.2 * columns, 3 * rows)
    for number, name in enumerate(names):
        axes = panel(figure, number, rows, columns)
        axes.set_title(printable(name), parse_math=False)
        draw_curve(axes, history, name, legend=number == 0)
    return figure


def draw_curve(axes: Axes, history: EpochLog, name: str, *, legend: bool = True) -> None:
    epochs, marker = np.arange(1, history.epochs + 1), "." if history.epochs <= _MOST_MARKERS else ""
    shown = {"validation" if name not in curve_names(history) else "training": history[name]}
    if f"val_{name}" in history:
        shown["validation"] = history[f"val_{name}"]
    for label, values in shown.items():
        axes.plot(epochs, values, label=label, color=BLUE if label == "training" else ORANGE, marker=marker)
    if history.best_epoch is not None:
        axes.axvline(history.best_epoch, color=GREY, linestyle="--", linewidth=1, label="weights kept")
    if name.endswith("loss") and _spans_decades(np.concatenate(list(shown.values()))):
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if legend:
        axes.legend(
            frameon=False, loc="upper center", bbox_to_anchor=(0.38, -0.2), ncols=3, columnspacing=1, handlelength=1
        )
    _finish(axes, "epoch", "")


def draw_predictions(axes: Axes, actual: Array, predicted: Array) -> None:
    _scatter(axes, actual, predicted)
    axes.axline((float(actual[0]), float(actual[0])), slope=1, color=ORANGE, linewidth=1)
    _finish(axes, "actual", "predicted")


def draw_residuals(axes: Axes, actual: Array, predicted: Array) -> None:
    _scatter(axes, predicted, actual - predicted)
    axes.axhline(0, color=ORANGE, linewidth=1)
    _finish(axes, "predicted", "actual - predicted")


def draw_residual_counts(axes: Axes, actual: Array, predicted: Array) -> None:
    axes.hist(actual - predicted, bins=min(50, math.isqrt(len(actual)) + 1), color=BLUE, rwidth=0.9)
    axes.axvline(0, color=ORANGE, linewidth=1)
    _finish(axes, "actual - predicted", "count")


def contours(surface: Surface, axes: Axes | None = None) -> Figure:
    """Each path runs from a ring to a dot."""
    axes = axes or new_figure(6, 4.5, "constrained").add_subplot()
    losses = np.ma.masked_invalid(surface.losses)
    logarithmic = _spans_decades(losses.compressed())
    low, high = losses.min(), losses.max()
    levels = np.geomspace(low, high, 21) if logarithmic else np.linspace(low, max(high, low + 1e-6), 21)
    filled = axes.contourf(
        *surface.grid, losses, levels, norm="log" if logarithmic else None, cmap="Blues_r", alpha=0.75
    )
    axes.contour(filled, colors="white", linewidths=0.4)
    axes.figure.colorbar(filled, ax=axes, label="loss", format="{x:.3g}", ticks=levels[::4]).minorticks_off()
    for path in surface.paths:
        axes.plot(*path.T, color=ORANGE, linewidth=1.3, marker="." if len(path) <= _MOST_MARKERS else "", markersize=4)
        axes.plot(*path[0], "o", color=ORANGE, markerfacecolor="white", markersize=5)
        axes.plot(*path[-1], "o", color="#7a2e00", markeredgecolor="white", markersize=6, zorder=3)
    axes.set_xlabel(printable(surface.names[0]), parse_math=False)
    axes.set_ylabel(printable(surface.names[1]), parse_math=False)
    return cast(Figure, axes.get_figure(root=True))


def _spans_decades(values: Array) -> bool:
    return bool(0 < values.min() * _LOG_SCALE_FROM < values.max())


def _scatter(axes: Axes, x: Array, y: Array) -> None:
    few = len(x) < 500
    axes.scatter(x, y, s=16 if few else 6, alpha=0.7 if few else 0.3, color=BLUE, linewidths=0, rasterized=not few)


def _finish(axes: Axes, across: str, up: str) -> None:
    axes.set(xlabel=across, ylabel=up, axisbelow=True)
    axes.locator_params("x", nbins=4)
    if axes.get_yscale() == "linear":
        axes.locator_params("y", nbins=6)
        axes.ticklabel_format(axis="y", scilimits=(-3, 6))  # so that the labels fit the margin
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=GREY, alpha=0.2)
