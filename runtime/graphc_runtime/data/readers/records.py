"""Finds where the records of delimited text end. A record is one line, unless a quoted cell holds a line break.

Arrow's parser reports no line numbers, takes the rest of a file into a cell whose quote is never closed, and reads the
quotes in `a, "b"` as text. These patterns supply what it lacks. They never split a record into cells.
"""

import re
from functools import cached_property

from msgspec import Struct


class Dialect(Struct, frozen=True, dict=True):
    """A file's delimiter and quote. The `text` that its methods take is whole lines, each with its line feed."""

    delimiter: str
    quote: str
    """Empty if quotes are ordinary text."""

    def first_bad_quote(self, text: str) -> int | None:
        """The position of the first quoted cell that is not closed, or that goes on after its closing quote."""
        if self._is_tidy(text):
            return None
        return next((match.start() for match in self._untidy_cell.finditer(text) if match["bad"]), None)

    def tidied(self, text: str) -> str:
        """Without spaces round quoted cells and, where the delimiter is a space, with only one between cells."""
        return text if self._is_tidy(text) else self._untidy_cell.sub(r"\g<quoted>", text)

    def records(self, tidy_text: str) -> list[str]:
        """Each record, without its final line feed."""
        if not self.quote or self.quote not in tidy_text:
            return tidy_text.split("\n")[:-1]
        return self._pattern(r"((?:[^{q}\n]++|{start}{quoted}|{q})*+)\n").findall(tidy_text)

    def cell_counts(self, tidy_text: str) -> list[int]:
        """The number of cells in each record."""
        unquoted = self._pattern(r"{q}(?<![^{d}\n]{q}){inside}{q}").sub("", tidy_text)
        return [line.count(self.delimiter) + 1 for line in unquoted.split("\n")[:-1]]

    def is_blank(self, record: str) -> bool:
        return self._blank_record.fullmatch(record) is not None

    def has_blank_line(self, text: str) -> bool:
        return self._pattern(r"\n{blank}\n").search("\n" + text) is not None

    def _is_tidy(self, text: str) -> bool:
        """A fast test that passes most files: every quote is part of a well-formed cell, or is in mid-cell."""
        if self.delimiter == " ":
            return False
        if not self.quote or self.quote not in text:
            return True
        in_mid_cell = r"(?:(?<=[^{d}\n ])|(?<=[^{d}\n ] )){q}"
        return bool(
            self._pattern(r"(?:[^{q}]*+(?:{start}{quoted}{end}|" + in_mid_cell + r"))*+[^{q}]*+").fullmatch(text)
        )

    @cached_property
    def _untidy_cell(self) -> re.Pattern[str]:
        repeated_delimiters = "| +" if self.delimiter == " " else ""
        return self._pattern(r"{start}(?: *(?P<quoted>{quoted}) *{end}| *(?P<bad>{q})" + repeated_delimiters + ")")

    @cached_property
    def _blank_record(self) -> re.Pattern[str]:
        return self._pattern("{blank}")

    def _pattern(self, template: str) -> re.Pattern[str]:
        d, q = re.escape(self.delimiter), re.escape(self.quote or "\0")  # text never holds a NUL
        inside = rf"[^{q}]*+(?:{q}{q}[^{q}]*+)*+"
        parts = {
            "start": rf"(?<![^{d}\n])",
            "end": rf"(?=[{d}\n])",
            "inside": inside,
            "quoted": rf"{q}{inside}{q}",
            "blank": rf"(?:{d}|[^\S\n]|{q}\s*{q}(?!{q}))*+",
        }
        return re.compile(template.format(d=d, q=q, **parts))
