"""A spec's text: the parts that a recipe chose, round the `data` section."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from graphc_compiler.spec.document.located import VARIABLE
from graphc_runtime.data.survey import Survey

SCHEMA = Path(__file__).resolve().parents[1] / "spec.schema.json"
"""What `graphc schema` prints, for editors to read."""

_PLAIN = re.compile(r"(\.\./|/|[A-Za-z_])[\w./-]*", re.ASCII)
_KEYWORDS = ("true", "false", "null", "yes", "no", "on", "off")
_MOST_LISTED = 200
"""Columns of numbers need no listing, so a wider table's are left out of the spec."""
_COMMENT_COLUMN = 44


def spec_text(
    name: str,
    section: Mapping[str, Any],
    found: Survey,
    nodes: Iterable[str],
    data: Iterable[str],
    train: Iterable[str],
) -> str:
    """`section` holds what the user has said of the data, and `found` what the table itself says.

    `nodes`, `data` and `train` are the recipe's lines for those sections.
    """
    markers, types = [] if "missing" in section else list(found.markers), _column_types(section, found)
    lines = [
        f"# yaml-language-server: $schema={SCHEMA.as_uri()}",
        f"name: {inline_yaml(name)}",
        "",
        "nodes:",
        *nodes,
        "",
        "data:",
        *(entry(key, value) for key, value in section.items() if key != "task" and key not in types),
        f"  task: {found.target.task}",
        *data,
        *([with_comment(f"  # missing: {markers}", "if that marks a missing value here")] if markers else []),
        "",
        "  # To correct a column, list it under `numeric`, `categorical`, `dates`, `text` or `ignore`.",
        *(entry(key, value) for key, value in types.items()),
        "  #",
        "  # As found:",
        *(f"  #   {line}" for line in found.summary if not line.startswith("data:")),
        "",
        "train:",
        *train,
    ]
    return "\n".join(lines) + "\n"


def unstated(section: Mapping[str, Any], defaults: Mapping[str, Any], notes: Mapping[str, str]) -> Iterator[str]:
    """A line of `data` for each of a recipe's `defaults` that the user has not set."""
    return (with_comment(entry(key, value), notes[key]) for key, value in defaults.items() if key not in section)


def _column_types(section: Mapping[str, Any], found: Survey) -> dict[str, Any]:
    """What was found, after what the user stated under the same key."""
    types = {}
    for key, value in found.types.items():
        stated = section.get(key)
        if isinstance(value, list) and isinstance(stated or [], list):
            names = list(dict.fromkeys([*(stated or []), *value]))
            types[key] = stated if key == "numeric" and len(names) > _MOST_LISTED else names
        elif key == "text":
            each = (part if isinstance(part, dict) else dict.fromkeys(part or ()) for part in (value, stated))
            ours, theirs = each
            types[key] = {name: theirs.get(name) or ours.get(name) for name in theirs | ours}
        else:
            types[key] = stated or value
    return {key: value for key, value in types.items() if value}


def entry(key: str, value: Any) -> str:
    return f"  {key}: {inline_yaml(value)}"


def with_comment(line: str, comment: str) -> str:
    return f"{line:<{_COMMENT_COLUMN}}  # {comment}"


def inline_yaml(value: Any) -> str:
    """YAML on one line, with quotes round any text that could be read as something else."""
    if isinstance(value, list):
        return f"[{', '.join(map(inline_yaml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline_yaml(key)}: {inline_yaml(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return json.dumps(value)
    text = "$" + value if VARIABLE.fullmatch(value) else value
    if _PLAIN.fullmatch(text) and text.lower() not in _KEYWORDS:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()
