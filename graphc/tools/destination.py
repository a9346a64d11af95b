"""Where a command saves the model that it trains."""

from pathlib import Path

from graphc.terminal import say
from graphc_runtime import files, model_file


class Destination:
    """The path that was chosen, or else one from the spec's name. It is checked now, before any work is done."""

    def __init__(self, chosen: Path | None, name: str) -> None:
        self.path = chosen or Path(f"{files.safe_name(name)}.safetensors")
        self._was_chosen = bool(chosen)
        files.check_writable(self.path)
        model_file.check_name(self.path)

    def beside(self, suffix: str) -> Path | None:
        """None for a device or a pipe."""
        return None if files.is_stream(self.path) else self.path.with_name(self.path.name + suffix)

    def cleared(self) -> Path:
        """The path, once an earlier model that the user did not ask to replace is safe."""
        if not self._was_chosen and self.path.exists():
            say(f"moved the earlier {self.path} to {files.keep_copy(self.path)}")
        return self.path
