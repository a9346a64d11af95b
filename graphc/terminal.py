"""Prints messages and JSON. Names come from users' files, so nothing in them may act on the terminal."""

import json
import os
import re
import sys
from typing import Literal

from graphc_runtime.wording import printable

_COLOURS = {"error": 31, "warning": 33}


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


def as_json(value: object, indent: int | None = None) -> str:
    """NaN and infinity, which JSON lacks, become null."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=indent)
