"""Where a command saves the model that it trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from graphc.state import ModelState
from graphc.terminal import say
from graphc_runtime.storage import model_file
from graphc_runtime.system import files, locks


@dataclass(frozen=True)
class Destination:
    path: Path
    option: Path | None
    """The `-o` that leads a later command to the same path."""
    keeps_earlier: bool

    def beside(self, suffix: str) -> Path | None:
        """The path with a suffix added, or None for a device or a pipe."""
        return None if files.is_stream(self.path) else self.path.with_name(self.path.name + suffix)

    def after_backup(self) -> Path:
        """The path, after backing up any earlier model there that the user did not ask to replace."""
        if self.keeps_earlier and self.path.exists():
            say(f"moved the earlier {self.path} to {locks.back_up(self.path)}")
        return self.path


def wanted_path(chosen: Path | None, state: ModelState) -> Path:
    return chosen or Path(f"{files.safe_name(state.spec.name)}.safetensors")


@contextmanager
def reserved(
    chosen: Path | None, state: ModelState, data: Path | None, *, resume: bool = False
) -> Iterator[Destination]:
    """Checks and locks the chosen path, or else one made from the spec's name, before any training starts."""
    wanted = wanted_path(chosen, state)
    with locks.locked(wanted, or_next_free=not (chosen or resume)) as path:
        model_file.check_name(path)
        files.check_not_among([path], [data, *state.data_files()])
        if path != wanted:
            say(f"another run is writing {wanted}, so this one takes `-o {path}`")
        init_from = state.config.init_from
        is_input = init_from is not None and init_from.resolve() == path.resolve()
        yield Destination(path, chosen if path == wanted else path, keeps_earlier=not chosen or is_input)
