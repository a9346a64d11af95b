"""Views of a spec. Each takes the spec and, optionally, a batch size to show in place of `batch`.

`costs` and `summary` gather the facts about each node, which `tabular` prints. `drawing` decides what a diagram shows,
which `diagrams` writes as Mermaid or DOT, and `picture` as SVG.
"""

from graphc_compiler.display.diagrams import dot, mermaid
from graphc_compiler.display.summary import to_json
from graphc_compiler.display.tabular import html_table, table

__all__ = ["dot", "html_table", "mermaid", "table", "to_json"]
