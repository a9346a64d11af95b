"""Names, values and tables as messages show them. They come from users' files, so none may act on a terminal."""

from collections.abc import Iterable, Mapping, Sequence


def printable(text: str) -> str:
    """One line, in which what does not print is spelled out as in a Python string."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def width(text: str) -> int:
    """The columns that `printable(text)` takes in a terminal."""
    text = printable(text)
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # only here, since it would add to every command's start

    return cell_len(text)


def shown(value: object, longest: int = 60) -> str:
    """Printable, and cut short if it is long."""
    text = str(value)
    return printable(text if len(text) <= longest else text[: longest - 3] + "...")


def quoted(value: object) -> str:
    return f"`{shown(value, 80)}`"


def one_line(value: object, most_items: int) -> str:
    """Much as YAML would write it on one line, with long lists and maps cut short."""
    if isinstance(value, Mapping):
        brackets, items = "{}", [f"{key}: {one_line(item, most_items)}" for key, item in value.items()]
    elif isinstance(value, list | tuple):
        brackets, items = "[]", [one_line(item, most_items) for item in value]
    else:
        return str(value).lower() if isinstance(value, bool) else f"{value:.6g}" if type(value) is float else str(value)
    return ", ".join(items[:most_items] + ["..."] * (len(items) > most_items)).join(brackets)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def joined(items: Iterable[str], conjunction: str = "and") -> str:
    """As in a sentence: `a, b and c`."""
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def listed(values: Iterable[object], most: int = 12) -> str:
    """For a list that may be long: `a, b and 40 more`."""
    items = list(values)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(shown(item, 90) for item in items[:most]) + more


def suggestion(name: str, names: Iterable[str]) -> str:
    """The end of a message about a name that is not among `names`."""
    from difflib import get_close_matches

    by_case = {known.casefold(): known for known in names}
    close = get_close_matches(name.casefold(), by_case, n=1, cutoff=0.7)
    return f"did you mean {quoted(by_case[close[0]])}?" if close else f"it has {listed(by_case.values(), 20) or 'none'}"


def text_table(rows: Sequence[Sequence[object]], *, numeric: Iterable[int] = (), ruled: bool = False) -> str:
    """The first row is the header. Columns that hold numbers, or whose position is in `numeric`, align to the right."""
    aligned, to_right = [], set(numeric)
    for position, column in enumerate(zip(*rows, strict=True)):
        cells = [_cell(value) for value in column]
        size = max(map(width, cells))
        cells[1:1] = ["-" * size] * ruled
        is_numeric = position in to_right or any(isinstance(value, int | float) for value in column)
        gaps = ((cell, " " * (size - width(cell))) for cell in cells)
        aligned.append([gap + cell if is_numeric else cell + gap for cell, gap in gaps])
    return "\n".join("  ".join(row).rstrip() for row in zip(*aligned, strict=True))


def _cell(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else f"{value:,}" if type(value) is int else printable(str(value))
