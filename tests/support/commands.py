"""Runs the command line in this process."""

import contextlib
import io
import json
from dataclasses import dataclass

from graphc.commands import main


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.status == 0, self.stderr
        return json.loads(self.stdout)

    @property
    def scores(self):
        """What `evaluate --json` says of the model itself."""
        return {name: value for name, value in self.json.items() if name != "baseline"}


def graphc(*arguments):
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            return Outcome(stop.code, stdout.getvalue(), stderr.getvalue())
