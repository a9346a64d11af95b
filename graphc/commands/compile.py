from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graphc.commands.options import Overrides, SpecPath
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import joined, printable, quoted

if TYPE_CHECKING:
    from graphc_compiler.backend import Compilation

Emitted = StrEnum("Emitted", ["ir", "kernels", "plan", "python", "llvm", "asm"])
Processor = StrEnum("Processor", ["host", "avx2", "avx512", "neon"])

_SHOWN_AFTER = {"ir": "trace", "kernels": "fuse", "plan": "allocate"}
_SUFFIXES = {"python": "py", "llvm": "ll", "asm": "s"}


def compile(
    spec: SpecPath,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Where to write the module.  [default: .]")
    ] = None,
    emit: Annotated[Emitted | None, typer.Option(help="Print this form of the program, or with -o write it.")] = None,
    before: Annotated[str | None, typer.Option(metavar="PASS", help="Print it as this pass receives it.")] = None,
    after: Annotated[
        str | None, typer.Option(metavar="PASS", help="Print it as this pass leaves it, or `all`.")
    ] = None,
    target: Annotated[Processor, typer.Option(help="The processor to size vectors and tiles for.")] = Processor.host,
    read_data: Annotated[
        bool,
        typer.Option("--read-data", help="Fit the code to the spec's data, as training does: bytes, or many zeros."),
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Compile a spec's training step, and write it as a Numba module with `forward` and `backward`."""
    from graphc.fitting.dry_run import plan_dry_run
    from graphc.state.serialization import load_state
    from graphc_compiler.cpu.target import target_named
    from graphc_runtime.execution.cache import cached
    from graphc_runtime.system import files

    if before or after:
        if emit in _SUFFIXES:
            raise typer.BadParameter(f"{emit} comes after every pass, so --before and --after do not apply to it")
        emit = emit or Emitted.kernels
    state = load_state(spec, overrides or ())
    engine, run = plan_dry_run(state, read_data=read_data)
    data, sizes = engine.ready(run.data), (run.batches.size, len(run.batches.rows))
    compilation = engine.compilation(engine.feeds(data), engine.capacity(*sizes), target_named(target))
    form = emit or Emitted.python
    text = compilation.listing(form) if form in _SUFFIXES else _between_passes(compilation, form, before, after)
    if emit and not output:
        print(text)
        return
    if target == Processor.host:
        cached(compilation.fingerprint, compilation.build)
    path = (output or Path()) / f"{files.safe_name(state.spec.name)}_compiled.{_SUFFIXES.get(form, form)}"
    path.parent.mkdir(parents=True, exist_ok=True)
    files.check_not_among([path], [spec, *state.data_files()])
    with files.replacing(path) as file:
        file.write(text.encode())
    print(f"wrote {printable(str(path))}")


def _between_passes(compilation: Compilation, form: str, before: str | None, after: str | None) -> str:
    """The program in whichever form it has at each point that was asked for. Several get a heading each."""
    pass_results = compilation.pass_results
    names = [result.after for result in pass_results]
    for name, known in ((before, names[1:]), (after, [*names, "all"])):
        if name and name not in known:
            raise GraphcError(f"there is no pass {quoted(name)}\nhelp: the passes are {joined(names[1:])}")
    chosen = {names[names.index(before) - 1]} if before else set()
    chosen |= {*names} if after == "all" else {after} if after else set() if before else {_SHOWN_AFTER[form]}
    shown = [result for result in pass_results if result.after in chosen]
    headed = (f"# ---- after {each.after}\n" * (len(shown) > 1) + each.form.format(each.program) for each in shown)
    return "\n\n".join(headed)
