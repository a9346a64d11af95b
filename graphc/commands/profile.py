from typing import TYPE_CHECKING, Annotated, Any

import typer

from graphc.commands.options import AsJson, Overrides, SpecPath, print_json
from graphc_runtime.wording import text_table

if TYPE_CHECKING:
    from graphc.profiling import Profile


def profile(
    spec: SpecPath,
    seconds: Annotated[float, typer.Option(min=0.01, help="How long to measure for.")] = 1.0,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Time each kernel of a training step, on the spec's data or on random rows."""
    from graphc import profiling
    from graphc.fitting.dry_run import plan_dry_run
    from graphc.state.serialization import load_state

    summary = _summarize(profiling.profile(*plan_dry_run(load_state(spec, overrides or ()), read_data=True), seconds))
    if as_json:
        print_json(summary)
    else:
        print(_table(summary))


def _summarize(measured: Profile) -> dict[str, Any]:
    def rates(flops: float, seconds: float) -> dict[str, float]:
        rate = flops * measured.rows / seconds
        return {"seconds": seconds, "gflops": rate / 1e9, "share_of_peak": rate / (measured.peak * measured.threads)}

    timed = [(probe, seconds) for probe, seconds in measured.kernels if seconds]
    return {
        "kernels": [{"kernel": p.kernel, "nodes": p.nodes, "phase": p.phase, **rates(p.flops, t)} for p, t in timed],
        "step": rates(sum(probe.flops for probe, _ in timed), sum(seconds for _, seconds in timed)),
        "rows": measured.rows,
        "threads": measured.threads,
        "peak_gflops_per_core": measured.peak / 1e9,
    }


def _table(summary: dict[str, Any]) -> str:
    step = summary["step"]
    rows: list[list[object]] = [["nodes", "phase", "kernel", "µs", "% of step", "GFLOP/s", "% of peak"]]
    for line in (*summary["kernels"], {"nodes": "step", "phase": "", "kernel": "", **step}):
        times = round(1e6 * line["seconds"], 2), round(100 * line["seconds"] / step["seconds"], 1)
        speed = (round(line["gflops"], 1), round(100 * line["share_of_peak"])) if line["gflops"] else ("", "")
        rows.append([line["nodes"], line["phase"], line["kernel"], *times, *speed])
    return (
        f"{text_table(rows)}\n\nrows per step: {summary['rows']:,.0f}; threads: {summary['threads']}; "
        f"measured peak: {summary['peak_gflops_per_core']:.0f} GFLOP/s per core"
    )
