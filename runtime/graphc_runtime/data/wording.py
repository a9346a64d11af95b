"""Users' names and values, as messages show them."""

from collections.abc import Iterable


def shown(value: object, longest: int = 60) -> str:
    """On one line, with nothing that a terminal would act on."""
    text = str(value)
    text = text if len(text) <= longest else text[: longest - 3] + "..."
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def quoted(value: object) -> str:
    return f"`{shown(value)}`"


def listed(values: Iterable[object], most: int = 12) -> str:
    items = list(values)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(shown(item, 90) for item in items[:most]) + more


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def choices(name: str, names: Iterable[str]) -> str:
    """The end of a message about a name that is not among `names`."""
    from difflib import get_close_matches

    by_case = {known.casefold(): known for known in names}
    close = get_close_matches(name.casefold(), by_case, n=1, cutoff=0.7)
    return f"did you mean {quoted(by_case[close[0]])}?" if close else f"it has {listed(by_case.values(), 20) or 'none'}"
