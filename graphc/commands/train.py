from __future__ import annotations

import os
import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from graphc.commands.options import AsJson, Overrides, SpecPath, print_json
from graphc.terminal import columns, printable, say
from graphc_runtime.errors import GraphcError


def train(
    spec: SpecPath,
    data: Annotated[Path | None, typer.Option(metavar="PATH", help="Train on this, not on the spec's source.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.  [default: NAME.safetensors]"),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from MODEL.checkpoint.")] = False,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Train a spec's model, and save it."""
    from graphc.fitting import Training
    from graphc.state import load_state
    from graphc_runtime import files, model_file
    from graphc_runtime.data import explain_non_finite

    started = time.perf_counter()
    state = load_state(spec, overrides or ())
    path = output or Path(f"{files.safe_name(state.spec.name)}.safetensors")
    files.check_writable(path)
    if output and output.is_file() and output.stat().st_size and not model_file.is_model_file(output):
        raise GraphcError(f"{output} is not a model, so it will not be replaced by one; choose another name for -o")

    training = Training(state, state.settings, x=data)
    if training.dataset.test and (cause := explain_non_finite(training.dataset.test)):
        raise GraphcError(f"in the test data, {cause}")
    checkpoint = Path(os.devnull) if files.is_stream(path) else path.with_name(f"{path.name}.checkpoint")
    checkpoints = training.save_checkpoints(checkpoint, resume=resume)
    try:
        history = training.train(progress=True)
        scores = training.scores()
    except KeyboardInterrupt:
        given = [("--data", data), ("-o", output), *(("--set", each) for each in overrides or ())]
        words = [str(word) for option in given if option[1] for word in option]
        command = shlex.join(["graphc", "train", str(spec), *words, "--resume"])
        say(f"\ninterrupted; to go on:\n  {command}" if checkpoints.resumable else "\ninterrupted")
        raise

    if not output and path.exists():
        say(f"moved the earlier {path} to {files.keep_copy(path)}")
    model_file.write(path, "model", *training.state.contents())
    seconds = time.perf_counter() - started
    if as_json:
        print_json({"model": str(path), "epochs": history.epochs, "seconds": seconds, **scores})
        return
    names = list(scores["train"])
    print(columns([["", *names], *([part, *(each[name] for name in names)] for part, each in scores.items())]))
    print(f"saved {printable(str(path))} after {seconds:.2f} s")
