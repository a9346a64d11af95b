from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from graphc.commands.options import Overrides, SpecPath
from graphc_runtime.wording import printable

Stage = StrEnum("Stage", ["python", "ir", "llvm", "asm"])
Processor = StrEnum("Processor", ["host", "avx2", "avx512", "neon"])


def compile(
    spec: SpecPath,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Where to write the module.  [default: .]")
    ] = None,
    emit: Annotated[Stage | None, typer.Option(help="Print this stage, or with -o write it.")] = None,
    target: Annotated[Processor, typer.Option(help="The processor to size vectors and tiles for.")] = Processor.host,
    read_data: Annotated[
        bool,
        typer.Option("--read-data", help="Fit the code to the spec's data, as training does: bytes, or many zeros."),
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Compile a spec's training step, and write it as a Numba module with `forward` and `backward`."""
    from graphc.core.state import load_state
    from graphc.tools.rehearsal import rehearse
    from graphc_compiler.target import target_named
    from graphc_runtime.execution.cache import cached
    from graphc_runtime.system import files

    state = load_state(spec, overrides or ())
    engine, run = rehearse(state, read_data=read_data)
    data, sizes = engine.ready(run.data), (run.batches.size, len(run.batches.rows))
    request = engine.request(engine.feeds(data), engine.capacity(*sizes), target_named(target))
    text = request.emit(emit or "python")
    if emit and not output:
        print(text)
        return
    if target == Processor.host:
        cached(request.fingerprint, request.build)
    suffix = {"ir": "ir", "llvm": "ll", "asm": "s"}.get(emit or "", "py")
    path = (output or Path()) / f"{files.safe_name(state.spec.name)}_compiled.{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    files.check_not_among([path], [spec, *state.data_files()])
    with files.replacing(path) as file:
        file.write(text.encode())
    print(f"wrote {printable(str(path))}")
