"""What a notebook shows of a model."""

from html import escape

from graphc.extras import MissingExtraError
from graphc.visual import svg
from graphc_compiler.display import html_table
from graphc_compiler.spec import Spec
from graphc_runtime.wording import printable

_NO_MATHS = "tex2jax_ignore mathjax_ignore"
"""Classes that keep a name with dollar signs from being typeset."""


def model_html(spec: Spec) -> str:
    try:
        graph = svg(spec)
    except MissingExtraError as error:
        graph = f'<pre style="white-space:pre-wrap">{escape(str(error))}</pre>'
    return (
        f'<div class="{_NO_MATHS}"><p><b>{escape(printable(spec.name))}</b></p>'
        '<div style="display:flex;flex-wrap:wrap;gap:1.5em;align-items:flex-start">'
        f"<div>{graph}</div><div>{html_table(spec)}</div></div></div>"
    )
