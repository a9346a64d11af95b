"""Names that mean something to a terminal, a browser, Mermaid, Graphviz, Jinja or matplotlib."""

HOSTILE = [
    'a"b',
    "a\nb",
    "<script>",
    "<img src=x onerror=alert(1)>",
    "\x1b[31m",
    "end",
    "1. _a_",
    "[red]x",
    "#35;",
    "`a`",
    "a\\",
    "&lt;",
    "$$x$$",
    "\u202e",
    "%%{x}%%",
    "{{ 7 * 7 }}",
    "体重",
]


def shown(name):
    return name if name.isprintable() else ascii(name)[1:-1]
