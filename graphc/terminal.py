"""Text for people. Names come from users' files, so nothing in them may act on the terminal."""

from __future__ import annotations

import os
import re
import sys
from typing import Literal

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"error": 31, "warning": 33}


def printable(text: str) -> str:
    """One line, with control characters spelled out as in a Python string."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(printable(line) for line in text.split("\n"))


def say(message: str) -> None:
    """A message, on stderr: stdout is for results."""
    print(printable_lines(message), file=sys.stderr)


def complain(level: Literal["error", "warning"], message: str) -> None:
    """Starts the message with its level, unless it is a report whose lines state their own."""
    text = printable_lines(message if re.match(r"(error|warning)[\[:]", message) else f"{level}: {message}")
    if sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        heading = re.compile(r"^(error|warning)(\[[\w-]+\])?(?=:)", re.MULTILINE)
        text = heading.sub(lambda match: f"\x1b[1;{_COLOURS[match[1]]}m{match[0]}\x1b[0m", text)
    print(text, file=sys.stderr)
