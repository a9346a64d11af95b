"""Where a command saves the model that it trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from graphc.core.state import State
from graphc.terminal import say
from graphc_runtime.storage import model_file
from graphc_runtime.system import claims, files


@dataclass(frozen=True)
class Destination:
    path: Path
    option: Path | None
    """The `-o` that leads a later command to the same path."""
    keeps_earlier: bool

    def beside(self, suffix: str) -> Path | None:
        """None for a device or a pipe."""
        return None if files.is_stream(self.path) else self.path.with_name(self.path.name + suffix)

    def cleared(self) -> Path:
        """The path, once an earlier model that the user did not ask to replace is safe."""
        if self.keeps_earlier and self.path.exists():
            say(f"moved the earlier {self.path} to {claims.keep_copy(self.path)}")
        return self.path


@contextmanager
def reserved(chosen: Path | None, state: State, data: Path | None, *, resume: bool = False) -> Iterator[Destination]:
    """The path that was chosen, or else one from the spec's name. It is checked now, and no other run can take it."""
    wanted = chosen or Path(f"{files.safe_name(state.spec.name)}.safetensors")
    with claims.claimed(wanted, or_next_free=not (chosen or resume)) as path:
        model_file.check_name(path)
        files.check_not_among([path], [data, *state.data_files()])
        if path != wanted:
            say(f"another run is writing {wanted}, so this one takes `-o {path}`")
        donor = state.settings.init_from
        is_donor = donor is not None and donor.resolve() == path.resolve()
        yield Destination(path, chosen if path == wanted else path, keeps_earlier=not chosen or is_donor)
