"""A run as a folder of TensorBoard's event files."""

import re
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from graphc.extras import needs_extra
from graphc.tracking.tracker import Ending, Epoch

with needs_extra("tensorboard", "`train.log.tensorboard`"):
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.event_file_writer import EventFileWriter


class TensorBoardLog:
    """Each run has a folder of its own, since TensorBoard draws all of a folder's files as one curve."""

    def __init__(self, root: str, name: str) -> None:
        self._root, self._name = Path(root).expanduser().absolute(), re.sub(r"[^\w-]", "_", name)[:40]

    def open(self, earlier: str | None) -> str:
        if earlier and (folder := self._root / Path(earlier).name).is_dir():
            self._folder = folder
        else:
            prefix = f"{self._name}-{time.strftime('%Y%m%d-%H%M%S')}-"
            self._folder = self._root / f"{prefix}{secrets.token_hex(3)}"
        self._writer = EventFileWriter(str(self._folder))
        return self._folder.name

    def last_epoch(self) -> int:
        files = self._folder.glob("*tfevents*")
        return max((event.step for file in files for event in LegacyEventFileLoader(str(file)).Load()), default=0)

    def write(self, epochs: Sequence[Epoch]) -> None:
        for epoch in epochs:
            values = [Summary.Value(tag=name, simple_value=value) for name, value in epoch.scores.items()]
            self._writer.add_event(Event(wall_time=epoch.time, step=epoch.number, summary=Summary(value=values)))
        self._writer.flush()

    def close(self, ending: Ending) -> None:
        self._writer.close()
