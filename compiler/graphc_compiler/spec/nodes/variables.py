"""Replaces each `$name` by the value of that variable."""

from collections.abc import Mapping

from graphc_compiler import limits
from graphc_compiler.diagnostics import past_limit
from graphc_compiler.hints import nearest
from graphc_compiler.spec.document.located import VARIABLE, Located
from graphc_compiler.spec.schema.checker import Checker
from graphc_runtime.wording import quoted

type Variables = Mapping[str, Located]


class Substituter:
    def __init__(self, checker: Checker) -> None:
        self.checker = checker
        self.used: set[Located] = set()
        self.values = 0

    def __call__(self, value: Located, variables: Variables) -> Located:
        result = self._substitute(value, variables)
        self.values += result.size
        if self.values > 2 * limits.VALUES:
            raise past_limit("values, with blocks and variables written out", 2 * limits.VALUES, value.span)
        return result

    def define(self, definitions: Located | None, outer: Variables, given: Variables) -> dict[str, Located]:
        """`outer` with a `vars` map added, whose values can use those above them. `given` overrides them."""
        variables = dict(outer)
        for name, value in definitions.entries.items() if definitions else ():
            default = self(value, variables)
            variables[name] = given.get(name, default)
        return variables

    def _substitute(self, value: Located, variables: Variables) -> Located:
        content = value.value
        if isinstance(content, dict):
            entries = {key: self._substitute(child, variables) for key, child in content.items()}
            return value if entries == content else value.with_entries(entries)
        if isinstance(content, list):
            return Located([self._substitute(child, variables) for child in content], value.span)
        if not isinstance(content, str) or not (match := VARIABLE.fullmatch(content)):
            return value
        if len(match[1]) > 1:
            return Located(content[1:], value.span)
        if found := variables.get(content[1:]):
            self.used.add(found)
            return found
        if meant := nearest(content[1:], variables):
            help = f"did you mean {quoted(f'${meant}')}?"
        else:
            help = f"define it under `vars:`, or write {quoted(f'${content}')} for text that starts with a dollar"
        self.checker.report("unknown-variable", f"there is no variable {quoted(content)}", value.span, help=help)
        self.checker.reported.add(value)
        return value
