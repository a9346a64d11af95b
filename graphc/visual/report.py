"""One HTML file about a model. It holds all that it shows, and runs no script."""

import base64
import io
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from graphc.extras import needs_extra
from graphc.inspection import describe
from graphc.state import ModelState
from graphc.version import __version__
from graphc.visual import svg
from graphc.visual.importance import SHUFFLES, permutation_importance
from graphc.visual.sampling import sample
from graphc_compiler.display import html_table
from graphc_runtime.data import DataSplit, Preprocessing, Table, open_new, real_part
from graphc_runtime.system.files import check_not_among, check_suffix, check_writable
from graphc_runtime.wording import printable

with needs_extra("plots", "`graphc report`"):
    import jinja2
    import matplotlib.style
    from markupsafe import Markup
    from matplotlib.figure import Figure

    from graphc.visual import plots
    from graphc.visual.worst import actual_values, number, worst_rows

MOST_POINTS = 5_000
MOST_TARGET_COLUMNS = 6
"""A target of up to this many columns gets charts for each. A wider one gets charts of all its values together."""
MOST_COLUMNS_SHOWN = 8

_CHART_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "svg.hashsalt": "graphc",  # the same model and data give the same bytes
    "axes.edgecolor": "#b4bdca",
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], "#5b6778"),
}


def check_destination(path: Path, inputs: Iterable[object]) -> None:
    """Fails before the slow work if the page could not be written, or would replace a model or its data."""
    check_suffix(path, "a report is a web page", (".html", ".htm"))
    check_not_among([path], inputs)
    check_writable(path)


def render(state: ModelState, x: Any = None, y: Any = None) -> str:
    spec, history = state.resolved_spec, state.history
    with matplotlib.style.context(["default", _CHART_STYLE]):
        return _template().render(
            version=__version__,
            model=describe(state),
            graph=Markup(svg(spec)),
            layers=Markup(html_table(spec)),
            spec=spec.to_yaml().splitlines(),
            curves={name: _chart(plots.draw_curve, history, name) for name in plots.curve_names(history)},
            data=None if x is None else _findings(state, x, y),
        )


def _findings(state: ModelState, x: Any, y: Any) -> dict[str, Any]:
    programs, preprocessing = state.programs, state.programs.preprocessing
    split, table = _read(preprocessing, x, y)
    scores, confusions = programs.evaluate_with_confusion(split)
    importance, importance_rows = permutation_importance(state, split) if table is not None else ([], 0)
    # A series is predicted from the rows before, so a row's own cells would explain nothing.
    columns = [] if preprocessing.window else [each.column for each in importance[:MOST_COLUMNS_SHOWN]]
    return {
        "name": Path(x).name if isinstance(x, str | Path) else "the data",
        "rows": len(split),
        "scores": scores,
        "several_outputs": len(preprocessing.targets) > 1,
        "confusion": {
            name: (confusion, list(map(str, preprocessing.targets[name].classes or range(confusion.classes))))
            for name, confusion in confusions.items()
        },
        "regression": list(_regression_charts(state, split)),
        "worst": worst_rows(state, split, table, columns),
        "importance": importance,
        "importance_rows": importance_rows,
        "shuffles": SHUFFLES,
    }


def _read(preprocessing: Preprocessing, x: Any, y: Any) -> tuple[DataSplit, Table | None]:
    """The encoded rows and, if the model reads a table, that table in the same order."""
    if preprocessing.reading is None:
        return preprocessing.encode(x, y, targets=True), None
    source = open_new(x)
    split, table = preprocessing.encode_source(source, y, targets=True), preprocessing.as_table(source)
    return split, table.take(preprocessing.timeline(table).rows) if preprocessing.window else table


def _regression_charts(state: ModelState, split: DataSplit) -> Iterator[dict[str, Any]]:
    programs = state.programs
    targets = {name: target for name, target in programs.preprocessing.targets.items() if target.task == "regression"}
    if not targets:
        return
    rows = sample(split, MOST_POINTS)
    outputs = programs.predict(rows, decoded=False)
    masks = programs.preprocessing.masks(rows.inputs)
    for name, target in targets.items():
        pairs = np.stack(
            [actual_values(target, rows.targets[name]), target.decode(target.point(outputs[name]))], dtype=np.float64
        )
        pairs = np.stack([real_part(each.reshape(len(rows), -1), masks.get(name)) for each in pairs])
        if baselines := rows.baselines:  # each step ahead is a point
            pairs = np.stack([baselines.actual, baselines.decode(outputs[name])])[:, baselines.counts.all(-1)]
            pairs = pairs[:, :: 1 + pairs.shape[1] // MOST_POINTS]
        points = pairs.shape[1] * len(split) // len(rows)
        if (count := pairs.shape[-1]) <= MOST_TARGET_COLUMNS:
            titles = target.columns if len(target.columns) == count else [f"{name}[{i}]" for i in range(count)]
            parts, total = dict(zip(titles, np.moveaxis(pairs, -1, 0), strict=True)), points
        else:
            pooled, total = pairs.reshape(2, -1), points * count
            chosen = np.random.default_rng(0).choice(pooled.shape[1], min(MOST_POINTS, pooled.shape[1]), replace=False)
            parts = {f"all {count:,} values of {target.input or name}": pooled[:, chosen]}
        for title, (actual, predicted) in parts.items():
            drawings = {
                "Predicted against actual": plots.draw_predictions,
                "Residuals against predicted": plots.draw_residuals,
                "Distribution of residuals": plots.draw_residual_counts,
            }
            charts = {caption: _chart(draw, actual, predicted) for caption, draw in drawings.items()}
            yield {"title": title, "charts": charts, "points": len(actual), "total": total}


def _chart(draw: Callable[..., None], *values: object) -> str:
    """A chart as a data URL. Captions are left to the page, whose fonts can show any name."""
    figure, file = Figure((3.8, 2.9)), io.BytesIO()
    draw(plots.panel(figure), *values)
    figure.savefig(file, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return _embedded(file.getvalue(), "image/svg+xml")


def _embedded(contents: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(contents).decode()}"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("graphc.visual", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "grouped": "{:,}".format, "embedded": _embedded}
    return environment.get_template("report.html")
