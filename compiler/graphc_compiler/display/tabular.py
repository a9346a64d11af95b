"""The table of layers, as HTML or as plain text that never cuts a name short, whatever the terminal's width."""

from collections.abc import Iterable, Mapping
from html import escape
from itertools import zip_longest
from typing import Any

from rich import filesize

from graphc_compiler.display.summary import shape_text, summarize
from graphc_compiler.spec import Spec
from graphc_runtime.wording import one_line, printable, text_table

_HEADINGS = ("Layer", "Inputs", "Output shape", "Options", "Parameters", "FLOPs")
_NUMBER_COLUMNS = (4, 5)
_OPTIONS_WIDTH, _MOST_ITEMS = 40, 6


def table(spec: Spec, batch: int | None = None) -> str:
    summary = summarize(spec, batch)
    rows = [line for node in summary["nodes"] for line in zip_longest(*_cells(node, batch), fillvalue="")]
    layers = text_table([_HEADINGS, *rows], numeric=_NUMBER_COLUMNS, ruled=True)
    return "\n".join([printable(summary["name"]), "", layers, "", *_totals(summary)])


def html_table(spec: Spec, batch: int | None = None) -> str:
    summary = summarize(spec, batch)
    alignments = ["right" if position in _NUMBER_COLUMNS else "left" for position in range(len(_HEADINGS))]

    def text(lines: Iterable[str]) -> str:
        return "<br>".join(escape(printable(line)) for line in lines)

    def row(tag: str, cells: Iterable[list[str]]) -> str:
        pairs = zip(alignments, cells, strict=True)
        return (
            "<tr>" + "".join(f'<{tag} style="text-align:{side}">{text(cell)}</{tag}>' for side, cell in pairs) + "</tr>"
        )

    head = row("th", ([heading] for heading in _HEADINGS))
    body = "\n".join(row("td", _cells(node, batch)) for node in summary["nodes"])
    return f"<table><thead>{head}</thead><tbody>\n{body}\n</tbody></table>\n<p>{text(_totals(summary))}</p>"


def _cells(node: Mapping[str, Any], batch: int | None) -> tuple[list[str], ...]:
    """The lines under each heading."""
    name, kind = node["name"], node["op"]
    says_kind = name.rpartition("/")[2].rpartition("_")[0] == kind
    options = [f"{key}: {one_line(value, _MOST_ITEMS)}" for key, value in node["options"].items()]
    options += [f"share: {node['share']}"] * bool(node["share"]) + ["frozen"] * node["frozen"]
    return (
        [name if says_kind else f"{name} ({kind})"],
        node["inputs"],
        [shape_text(node["shape"], batch)],
        _wrapped(options),
        [_number(node["parameters"])],
        [_number(node["flops"])],
    )


def _wrapped(options: list[str]) -> list[str]:
    lines: list[str] = []
    for option in options:
        if lines and len(lines[-1]) + len(option) + 2 <= _OPTIONS_WIDTH:
            lines[-1] += f", {option}"
        else:
            lines.append(option)
    return lines


def _number(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def _totals(summary: Mapping[str, Any]) -> list[str]:
    members = [f"An ensemble of {summary['members']:,} such networks. For each:"] if "members" in summary else []
    return members + _costs(summary)


def _costs(summary: Mapping[str, Any]) -> list[str]:
    if summary["flops"] is None:
        known = sum(node["parameters"] or 0 for node in summary["nodes"])
        return [f"Parameters: {known:,} so far", "The data decides each `?`. A trained model's file shows them all."]
    parameters = f"Parameters: {summary['parameters']:,} ({summary['parameter_bytes']:,} bytes)"
    if summary["trainable_parameters"] != summary["parameters"]:
        parameters += f", of which {summary['trainable_parameters']:,} are trainable"
    memory = "depends on the number of rows; give one with `--batch`"
    if summary["training_bytes"] is not None:
        setting = f"{summary['optimizer']} and batches of {summary['batch_size']:,}"
        memory = f"about {filesize.decimal(summary['training_bytes'])}, with {setting}"
    return [parameters, f"FLOPs: {summary['flops']:,} to predict one example", f"Training memory: {memory}"]
