"""Finds where the records of delimited text end. A record is one line, unless a quoted cell holds a line break.

Arrow's parser reports no line numbers, takes the rest of a file into a cell whose quote is never closed, and reads the
quotes in `a, "b"` as text. These patterns supply what it lacks.
"""

import csv
import io
import re
from functools import cached_property

import numpy as np
from msgspec import Struct

from graphc_runtime.typing import Array

SPACES = " "
"""As a delimiter, any run of spaces and tabs."""


class Dialect(Struct, frozen=True, dict=True):
    """A file's delimiter and quote. The `text` that its methods take is whole lines, each with its line feed."""

    delimiter: str
    quote: str
    """Empty if quotes are ordinary text."""

    def paired_quotes(self, data: bytes) -> Array | None:
        """The positions of the quotes, if each opens a cell, closes one, or is doubled in one, as in most files.

        Text that passes needs none of the patterns below, which take longer than parsing it.
        """
        if not (self.delimiter + self.quote).isascii():
            return None
        if not self.quote or self.quote.encode() not in data:
            return np.empty(0, int)
        characters = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(characters == ord(self.quote))
        is_border = np.zeros(256, bool)
        is_border[list(f"{self.delimiter}{self.quote}\n".encode())] = True
        outside = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])  # -1 is the final line feed
        return quotes if len(quotes) % 2 == 0 and is_border[characters[outside]].all() else None

    def first_bad_quote(self, text: str) -> int | None:
        """The position of the first quoted cell that is not closed, or that goes on after its closing quote."""
        if self._is_tidy(text):
            return None
        return next((match.start() for match in self._untidy_cell.finditer(text) if match["bad"]), None)

    def tidied(self, text: str) -> str:
        """Without spaces round quoted cells and, where the delimiter is `SPACES`, with only one between cells."""
        if self.delimiter == SPACES:
            if not self.quote or self.quote not in text:
                text = text.replace("\t", " ")
                while "  " in text:
                    text = text.replace("  ", " ")
                return text.replace(" \n", "\n").replace("\n ", "\n").removeprefix(" ")
            text = self._pattern(r"({start}{quoted})|\t").sub(lambda match: match[1] or " ", text)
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

    def cells(self, text: str) -> dict[int, list[str]]:
        """The cells of each row that is not empty, by the number of the line on which the row ends.

        This is for a look at a few rows of any width, and for no value of a table.
        """
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        reader = csv.reader(
            io.StringIO(self.tidied(text) if self.delimiter == SPACES else text),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
        )
        return {reader.line_num: cells for cells in reader if "".join(cells).strip()}  # noqa: B035

    def is_blank(self, record: str) -> bool:
        return self._blank_record.fullmatch(record) is not None

    def has_blank_line(self, text: str) -> bool:
        return self._pattern(r"\n{blank}\n").search("\n" + text) is not None

    def _is_tidy(self, text: str) -> bool:
        """A fast test that passes most files: every quote is part of a well-formed cell, or is in mid-cell."""
        if not self.quote or self.quote not in text:
            return True
        if self.delimiter == SPACES:
            return False
        in_mid_cell = r"(?:(?<=[^{d}\n ])|(?<=[^{d}\n ] )){q}"
        return bool(
            self._pattern(r"(?:[^{q}]*+(?:{start}{quoted}{end}|" + in_mid_cell + r"))*+[^{q}]*+").fullmatch(text)
        )

    @cached_property
    def _untidy_cell(self) -> re.Pattern[str]:
        repeated_delimiters = r"|{start} +| +(?=\n)" if self.delimiter == SPACES else ""
        return self._pattern(r"{start} *(?:(?P<quoted>{quoted}) *{end}|(?P<bad>{q}))" + repeated_delimiters)

    @cached_property
    def _blank_record(self) -> re.Pattern[str]:
        return self._pattern("{blank}")

    def _pattern(self, template: str) -> re.Pattern[str]:
        d = r" \t" if self.delimiter == SPACES else re.escape(self.delimiter)
        q = re.escape(self.quote or "\0")  # text never holds a NUL
        inside = rf"[^{q}]*+(?:{q}{q}[^{q}]*+)*+"
        parts = {
            "start": rf"(?<![^{d}\n])",
            "end": rf"(?=[{d}\n])",
            "inside": inside,
            "quoted": rf"{q}{inside}{q}",
            "blank": rf"(?:[{d}]|[^\S\n]|{q}\s*{q}(?!{q}))*+",
        }
        return re.compile(template.format(d=d, q=q, **parts))
