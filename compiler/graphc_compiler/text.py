"""Wording that messages and displays share."""

from collections.abc import Iterable, Mapping


def printable(text: str) -> str:
    """One line that cannot act on a terminal: what does not print is spelled out as in a Python string."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def width(text: str) -> int:
    """The columns that `printable(text)` takes in a terminal."""
    text = printable(text)
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # only here, since it would add to every command's start

    return cell_len(text)


def quote(text: object) -> str:
    text = str(text)
    return f"`{text if len(text) <= 80 else text[:77] + '...'}`"


def one_line(value: object, most_items: int) -> str:
    """Much as YAML would write it on one line, with long lists and maps cut short."""
    if isinstance(value, Mapping):
        brackets, items = "{}", [f"{key}: {one_line(item, most_items)}" for key, item in value.items()]
    elif isinstance(value, list | tuple):
        brackets, items = "[]", [one_line(item, most_items) for item in value]
    else:
        return str(value).lower() if isinstance(value, bool) else f"{value:.6g}" if type(value) is float else str(value)
    return ", ".join(items[:most_items] + ["..."] * (len(items) > most_items)).join(brackets)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[str], conjunction: str = "and") -> str:
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last
