"""Ways to see a model: pictures, plots, reports and notebooks. Nothing here is imported until it is asked for."""

from typing import TYPE_CHECKING

from graphc.extras import needs_extra

if TYPE_CHECKING:
    from graphc_compiler.spec import Spec


def svg(spec: Spec, batch: int | None = None) -> str:
    with needs_extra("plots", "drawing the graph"):
        from graphc_compiler.display import picture
    return picture.svg(spec, batch)
