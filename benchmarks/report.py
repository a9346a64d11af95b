"""Writes the results into docs/performance.md, between its markers, and draws its chart."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.contenders import CONTENDERS
from benchmarks.results import Results, Row, rounded, summary

TITLES = {
    "train": "Training",
    "predict_one": "Predicting one row",
    "predict_all": "Predicting all rows",
    "random": "Random dense networks",
    "layers": "Other layers and shapes",
    "trainer": "Optimizers, losses and metrics",
}
LIBRARIES = {
    "graphc": "graphc",
    "jax": "JAX",
    "torch": "PyTorch",
    "torch-compile": "torch.compile",
    "onnxruntime": "ONNX Runtime",
    "keras": "Keras",
    "sklearn": "scikit-learn",
}


def write(results: Results, page: Path) -> None:
    tables = {name: rows for name in TITLES if (rows := results.table(name))}
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    parts = {
        "machine": f"Measured on {results.machine}, with {versions}.",
        "summary": _summary(tables),
        "losses": _losses([row for name in (*TITLES, "startup") for row in results.table(name)]),
        **{name: _by_library(rows) for name, rows in tables.items()},
        **{name: _against_one(results.table(name)) for name in ("startup", "stability", "estimators")},
    }

    def fill(found: re.Match[str]) -> str:
        return f"<!-- {found[1]} -->\n{parts.get(found[1]) or 'Not measured.'}\n<!-- end -->"

    page.write_text(re.sub(r"<!-- (\w+) -->\n.*?<!-- end -->", fill, page.read_text("utf-8"), flags=re.S), "utf-8")
    if tables:
        _draw(tables, page.with_suffix(".svg"))


def _markdown(header: Sequence[str], lines: Iterable[Sequence[object]], labels: int) -> str:
    """The first `labels` columns are text, and the rest numbers."""
    if not (lines := list(lines)):
        return ""
    rule = ["---"] * labels + ["--:"] * (len(header) - labels)
    return "\n".join("| " + " | ".join(map(str, cells)) + " |" for cells in (header, rule, *lines))


def _times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 1.5 else f"{ratio:.1f}x"


def _label(row: Row) -> str:
    return f"`{row.name}`" + (f": {row.about}" if row.about else "")


def _summary(tables: dict[str, list[Row]]) -> str:
    lines = []
    for name, rows in tables.items():
        worst, mean = summary(rows)
        best = max(row.ratio for row in rows)
        lines.append([TITLES[name], f"`{worst.name}`", _times(worst.ratio), _times(mean), _times(best), len(rows)])
    return _markdown(["Suite", "Worst case", "Worst", "Geometric mean", "Best", "Cases"], lines, 2)


def _losses(rows: list[Row]) -> str:
    lost = sorted((row for row in rows if row.rival in CONTENDERS and row.ratio < 1), key=lambda row: row.ratio)
    lines = ([TITLES.get(row.table, "Start-up"), _label(row), row.rival, _times(row.ratio)] for row in lost)
    return _markdown(["Suite", "Case", "Beaten by", "Ratio"], lines, 3) or ("Nowhere, in these cases." if rows else "")


def _library(contender: str) -> str:
    return LIBRARIES.get(contender) or LIBRARIES[CONTENDERS[contender].module]


def _by_library(rows: list[Row]) -> str:
    """Each library in its best form, the worst ratio first."""
    present = {_library(name) for row in rows for name in row.figures}
    columns = [library for library in LIBRARIES.values() if library in present]

    def cell(row: Row, library: str) -> str:
        figures = [value for name, value in row.figures.items() if _library(name) == library]
        return rounded(min(figures)) if figures else ""

    ranked = sorted(rows, key=lambda row: row.ratio)
    lines = ([_label(row), f"**{_times(row.ratio)}**", *(cell(row, name) for name in columns)] for row in ranked)
    return _markdown([f"Case ({rows[0].unit})", "Ratio", *columns], lines, 1)


def _against_one(rows: list[Row]) -> str:
    def line(row: Row) -> list[str]:
        assert row.rival
        figures = (f"{rounded(row.figures[name])} {row.unit}" for name in ("graphc", row.rival))
        return [_label(row), LIBRARIES.get(row.rival, row.rival), *figures, f"{1 / row.ratio:.2f}"]

    return _markdown(["Case", "Baseline", "graphc", "Baseline's", "graphc / baseline"], map(line, rows), 2)


def _draw(tables: dict[str, list[Row]], path: Path) -> None:
    """Bars for each task of the whole networks, and below them a dot for every other case."""
    import matplotlib.pyplot as plt

    tasks, others = list(TITLES)[:3], list(TITLES)[3:]
    names = list(dict.fromkeys(row.name for task in tasks for row in tables.get(task, [])))
    ratios = [row.ratio for rows in tables.values() for row in rows]
    plt.rcParams |= {"font.size": 9.5, "svg.hashsalt": "graphc", "axes.titlesize": 10.5, "ytick.left": False}
    layout = [tasks, ["others"] * 3]
    figure, panels = plt.subplot_mosaic(layout, figsize=(9, 6), height_ratios=[3, 1.2], layout="constrained")
    figure.suptitle("Times as fast as the best peer", weight="bold", size=13)

    def colour(row: Row) -> str:
        return "#2a6fb0" if row.ratio >= 1 else "#d1492e"

    for task in tasks:
        panel, rows = panels[task], tables.get(task, [])
        places, lengths = [names.index(row.name) for row in rows], [row.ratio - 1 for row in rows]
        panel.barh(places, lengths, 0.65, left=1, color=list(map(colour, rows)))
        for place, row in zip(places, rows, strict=True):
            panel.text(max(row.ratio, 1) * 1.06, place, _times(row.ratio), va="center", size=8.5)
        panel.set(title=TITLES[task], ylim=(len(names) - 0.4, -0.6))
        panel.set_yticks(range(len(names)), names if task == tasks[0] else [""] * len(names))
    for place, name in enumerate(others):
        rows = tables.get(name, [])
        heights = [place + (number % 5 - 2) / 10 for number in range(len(rows))]
        panels["others"].scatter([row.ratio for row in rows], heights, 22, list(map(colour, rows)), alpha=0.75, lw=0)
    panels["others"].set(title="Training: a dot for each case", ylim=(2.6, -0.6))
    panels["others"].set_yticks(range(3), [TITLES[name] for name in others])

    for panel in panels.values():
        panel.set(xscale="log", axisbelow=True)
        panel.set_xticks(ticks := [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100], [f"{tick:g}" for tick in ticks])
        panel.set_xlim(min(0.8, min(ratios) / 1.2), max(ratios) * 2)
        panel.minorticks_off()
        panel.grid(axis="x", color="0.9")
        panel.axvline(1, color="0.2", lw=1)
        panel.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})
