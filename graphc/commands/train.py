import os
import shlex
import time
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graphc.commands.options import AsJson, ModelOutput, OtherData, Overrides, SpecPath, print_json, print_scores
from graphc.terminal import say
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import printable

if TYPE_CHECKING:
    from graphc.commands.destination import Destination
    from graphc.fitting.training import Training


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
    from dataclasses import replace

    from graphc.commands.destination import reserved, wanted_path
    from graphc.fitting.backtest import backtest_scores, backtested
    from graphc.fitting.planning import plan_training
    from graphc.state.serialization import file_contents, load_state
    from graphc_runtime.storage import model_file

    started = time.perf_counter()
    given = [("--data", data), *(("--set", each) for each in overrides or ())]
    command = ["graphc", "train", str(spec), *(str(word) for option in given if option[1] for word in option)]

    def plan(threads: int | None = None) -> Training:
        state = load_state(spec, overrides or ())
        config = state.config_for_fit({})
        resumed = Path(f"{wanted_path(output, state)}.checkpoint") if resume else None
        return plan_training(state, replace(config, threads=config.threads or threads), x=data, resumed=resumed)

    if distributed:
        from graphc.fitting.distributed import WORLD, distributed_training

        command = ["mpiexec", "-n", str(WORLD.size), *command, "--distributed"]
    with distributed_training(plan) if distributed else nullcontext(plan()) as training:
        if training is None:  # a rank other than 0, whose work is done
            return
        with reserved(output, training.state, data, resume=resume) as destination:
            scores = _train_and_score(training, destination, resume, command)
            state = backtested(training.state, training.data)
            scores |= backtest_scores(state)
            model_file.write(destination.after_backup(), "model", *file_contents(state))
    path, seconds = str(destination.path), time.perf_counter() - started
    if as_json:
        print_json({"model": path, "epochs": training.state.history.epochs, "seconds": seconds, **scores})
    else:
        print_scores(scores)
        print(f"saved {printable(path)} after {seconds:.2f} s")


def _train_and_score(
    training: Training, destination: Destination, resume: bool, command: list[str]
) -> dict[str, dict[str, float]]:
    """After Ctrl-C or divergence it says how to go on, with `command`, which lacks only `-o` and `--resume`."""
    from graphc_runtime.data import explain_non_finite
    from graphc_runtime.system.locks import locked
    from graphc_runtime.trainer.divergence import Diverged

    if training.dataset.test and (cause := explain_non_finite(training.dataset.test)):
        raise GraphcError(f"in the test data, {cause}")
    checkpoints = training.open_checkpoints(destination.beside(".checkpoint") or Path(os.devnull), resume=resume)
    try:
        with locked(checkpoints.path):
            training.train(progress=True, checkpoints=checkpoints)
        return training.scores()
    except KeyboardInterrupt:
        again = shlex.join([*command, *(["-o", str(destination.option)] if destination.option else []), "--resume"])
        say(f"\ninterrupted; to go on:\n  {again}" if checkpoints.resumable else "\ninterrupted")
        raise
    except Diverged as error:
        if not checkpoints.resumable:
            raise
        restart = shlex.quote(f"train.init_from={checkpoints.path.absolute()}")
        raise Diverged(
            f"{error}\nhelp: {checkpoints.path} holds the model as it was earlier; `--set {restart}` starts from it"
        ) from None
