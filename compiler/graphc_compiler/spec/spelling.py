"""The one way in which nodes, losses, optimizers and the like are written."""

from typing import NamedTuple

from graphc_compiler.diagnostics import Span
from graphc_compiler.spec.located import Located


class Spelled(NamedTuple):
    """`kind`, `kind: first_option` or `kind: {option: value}`, taken apart."""

    kind: str
    span: Span
    options: Located

    def in_full(self, first: str | None) -> Located | None:
        """The options as a map, given the one that a lone value sets. None if there is a value and no such option."""
        if isinstance(self.options.value, dict):
            return self.options
        if self.options.value is None:
            return Located({}, self.span)
        return Located({first: self.options}, self.options.span) if first else None


def take_apart(value: Located) -> Spelled | None:
    if isinstance(value.value, str):
        return Spelled(value.value, value.span, Located(None, value.span))
    if isinstance(value.value, dict) and len(value.value) == 1:
        ((kind, options),) = value.value.items()
        return Spelled(kind, value.key_span(kind), options)
    return None
