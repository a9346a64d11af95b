"""Where progress goes: a pipe or a file gets plain lines, and a terminal or a notebook also a bar and a curve."""

import os
import sys
import textwrap
from typing import TYPE_CHECKING, Any

from graphc.terminal import printable_lines, say
from graphc_runtime.wording import printable

if TYPE_CHECKING:
    import rich.progress

_FEWEST_COLUMNS_FOR_BAR = 72
_COLUMNS_BESIDE_CURVE = 21
"""For the word `loss`, its value and the percentage."""

type Curve = tuple[list[float], float]
"""Heights from 0 to 1, as many as the display has `points`, and the latest loss."""


def current_display() -> PlainDisplay:
    if type(sys.stderr).__module__.startswith("ipykernel."):
        return NotebookDisplay()
    return TerminalDisplay() if sys.stderr.isatty() else PlainDisplay()


class PlainDisplay:
    is_live = False
    """Whether anything but lines can be shown."""

    @property
    def points(self) -> int:
        """The width of a curve."""
        return 120

    def say(self, line: str) -> None:
        say(line)

    def draw(self, done: float, curve: Curve | None) -> None:
        """Replaces the last drawing. `done` is the share of the run that is over."""

    def finish(self, curve: Curve | None) -> None:
        """Leaves the whole curve in view."""

    def close(self) -> None:
        """Restores the display, even if the run failed."""


class TerminalDisplay(PlainDisplay):
    is_live = True

    def __init__(self) -> None:
        self._bar: rich.progress.Progress | None = None
        self._levels = "▁▂▃▄▅▆▇█" if (sys.stderr.encoding or "").lower().startswith("utf") else "_.-=^"

    @property
    def points(self) -> int:
        return max(2, min(32, _terminal_columns() - _COLUMNS_BESIDE_CURVE))

    def say(self, line: str) -> None:
        """Wraps the line between words, since the terminal would cut a number in two."""
        say(textwrap.fill(printable(line), _terminal_columns(), subsequent_indent="  ", break_on_hyphens=False))

    def draw(self, done: float, curve: Curve | None) -> None:
        self._bar = self._bar or _started_bar()
        self._bar.update(self._bar.task_ids[0], completed=done, description=self._sparkline(curve), refresh=True)

    def finish(self, curve: Curve | None) -> None:
        self.close()
        if curve:
            say(self._sparkline(curve))

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _sparkline(self, curve: Curve | None) -> str:
        if not curve:
            return ""
        (heights, loss), top = curve, len(self._levels) - 1
        return f"loss {''.join(self._levels[round(height * top)] for height in heights)} {loss:.4g}"


class NotebookDisplay(PlainDisplay):
    is_live = True

    def __init__(self) -> None:
        self._output: Any = None

    def say(self, line: str) -> None:
        print(printable_lines(line))  # a notebook paints stderr red

    def draw(self, done: float, curve: Curve | None) -> None:
        from IPython.display import display

        heights, loss = curve or ([], None)
        points = " ".join(f"{2 * i},{46 - 44 * y:.1f}" for i, y in enumerate(heights))
        caption = f"{done:.0%}" + (f", loss {loss:.4g}" if curve else "")
        html = (
            '<div style="display:flex;flex-wrap:wrap;gap:1em;align-items:center">'
            f'<progress value="{done:.3f}"></progress><svg width="{2 * self.points}" height="48">'
            f'<polyline points="{points}" fill="none" stroke="#3b6fd4" stroke-width="1.5"/></svg>{caption}</div>'
        )
        bundle = {"text/html": html, "text/plain": caption}
        if self._output:
            self._output.update(bundle, raw=True)
        else:
            self._output = display(bundle, raw=True, display_id=True)

    def finish(self, curve: Curve | None) -> None:
        if curve or self._output:
            self.draw(1, curve)


def _terminal_columns() -> int:
    """The width of stderr's terminal, since stdout may be a pipe."""
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except OSError:  # a console, such as IDLE's, that only acts as a terminal
        return 80


def _started_bar() -> rich.progress.Progress:
    from rich import console, progress

    share = progress.TaskProgressColumn()
    is_wide = _terminal_columns() >= _FEWEST_COLUMNS_FOR_BAR
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        *((progress.BarColumn(), share, progress.TimeRemainingColumn()) if is_wide else (share,)),
        console=console.Console(stderr=True, soft_wrap=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("", total=1)
    bar.start()
    return bar
