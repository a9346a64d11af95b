"""Ways to see a model. Each file is imported only when it is used, since most need the `plots` extra.

plots.py draws charts, among them the loss surface that surface.py computes. report.py builds a web page from those and
from importance.py, worst.py and images.py, on rows that sampling.py picks. notebook.py is what Jupyter shows.
"""

from typing import TYPE_CHECKING

from graphc.extras import needs_extra

if TYPE_CHECKING:
    from graphc_compiler.spec import Spec


def svg(spec: Spec, batch: int | None = None) -> str:
    with needs_extra("plots", "drawing the graph"):
        from graphc_compiler.display import picture
    return picture.svg(spec, batch)
