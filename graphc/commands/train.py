import os
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graphc.commands.options import AsJson, ModelOutput, OtherData, Overrides, SpecPath, print_json
from graphc.terminal import say
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import printable, text_table

if TYPE_CHECKING:
    from graphc.fitting.fitting import Training
    from graphc.tools.destination import Destination


def train(
    spec: SpecPath,
    data: OtherData = None,
    output: ModelOutput = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from MODEL.checkpoint.")] = False,
    distributed: Annotated[
        bool, typer.Option("--distributed", help="Under mpiexec: share each batch among the ranks.")
    ] = False,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Train a spec's model, and save it."""
    from graphc.core.state import load_state
    from graphc.fitting.fitting import Training
    from graphc.tools.destination import reserved

    started = time.perf_counter()
    given = [("--data", data), *(("--set", each) for each in overrides or ())]
    words = ["graphc", "train", str(spec), *(str(word) for option in given if option[1] for word in option)]

    def lead(training: Training, words: list[str]) -> None:
        with reserved(output, training.state, data, resume=resume) as destination:
            _lead(training, destination, resume, words, as_json, started)

    if not distributed:
        state = load_state(spec, overrides or ())
        lead(Training(state, state.settings_for_fit({}), x=data), words)
        return

    from graphc.fitting.distributed import joined

    with joined(lambda: load_state(spec, overrides or ()), data) as training:
        if training:
            lead(training, ["mpiexec", "-n", str(training.ranks), *words, "--distributed"])


def _lead(
    training: Training, destination: Destination, resume: bool, words: list[str], as_json: bool, started: float
) -> None:
    """Trains, saves and reports. `words` are the command that would resume, less its `-o` and `--resume`."""
    from graphc_runtime.data import explain_non_finite
    from graphc_runtime.storage import model_file
    from graphc_runtime.system import claims
    from graphc_runtime.trainer.divergence import Diverged

    if training.dataset.test and (cause := explain_non_finite(training.dataset.test)):
        raise GraphcError(f"in the test data, {cause}")
    checkpoints = training.save_checkpoints(destination.beside(".checkpoint") or Path(os.devnull), resume=resume)
    try:
        with claims.claimed(checkpoints.path):
            history = training.train(progress=True)
        scores = training.scores()
    except KeyboardInterrupt:
        command = shlex.join([*words, *(["-o", str(destination.option)] if destination.option else []), "--resume"])
        say(f"\ninterrupted; to go on:\n  {command}" if checkpoints.resumable else "\ninterrupted")
        raise
    except Diverged as error:
        if not checkpoints.resumable:
            raise
        restart = shlex.quote(f"train.init_from={checkpoints.path.absolute()}")
        raise Diverged(
            f"{error}\nhelp: {checkpoints.path} holds the model as it was earlier; `--set {restart}` starts from it"
        ) from None

    path = destination.cleared()
    model_file.write(path, "model", *training.state.contents())
    seconds = time.perf_counter() - started
    if as_json:
        print_json({"model": str(path), "epochs": history.epochs, "seconds": seconds, **scores})
        return
    names = list(scores["train"])
    print(text_table([["", *names], *([part, *(each[name] for name in names)] for part, each in scores.items())]))
    print(f"saved {printable(str(path))} after {seconds:.2f} s")
