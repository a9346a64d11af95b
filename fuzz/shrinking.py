"""Makes a failing case smaller, for as long as it goes on failing."""

import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

from fuzz.case import Case, Node, options_of
from fuzz.own_layers import own_layers
from graphc_compiler.spec import parse_spec
from graphc_runtime.errors import GraphcError


def shrink(case: Case, fails: Callable[[Case], bool], seconds: float = 60) -> Case:
    deadline, tried = time.monotonic() + seconds, set[str]()
    while True:
        for smaller in _smaller(case):
            if time.monotonic() > deadline:
                return case
            if (text := smaller.to_yaml()) not in tried and smaller != case:
                tried.add(text)
                if _is_valid(smaller) and fails(smaller):
                    case = smaller
                    break
        else:
            return case


@own_layers()
def _is_valid(case: Case) -> bool:
    try:
        parse_spec(case.spec, "a smaller case")
    except GraphcError:
        return False
    return True


def _smaller(case: Case) -> Iterator[Case]:
    """The boldest changes first."""
    yield from (replace(case, tasks=[task]) for task in case.tasks)
    losses = case.train["losses"]
    yield from (_pruned(replace(case, outputs=[output]), {output: losses[output]}) for output in case.outputs)
    count = len(case.nodes)
    for length in sorted({max(count >> shift, 1) for shift in range(1, count.bit_length() + 1)}, reverse=True):
        for start in range(0, count, length):
            yield _without(case, case.nodes[start : start + length])
    plain = {output: {"loss": goal["loss"], "metrics": []} for output, goal in losses.items()}
    yield replace(case, train={"losses": plain, "batch_size": case.train["batch_size"], "optimizer": {"sgd": {}}})
    yield replace(case, thresholds={})
    yield replace(case, data="dense")
    for rows in _fewer(case.rows):
        batch = "full" if case.train["batch_size"] == "full" else rows
        yield replace(case, rows=max(rows, 2), train={**case.train, "batch_size": batch if batch != 1 else 2})
    yield from (replace(case, rows_to_predict=rows) for rows in _fewer(case.rows_to_predict))
    for number, node in enumerate(case.nodes):
        for options in _simpler(options_of(node)):
            yield replace(case, nodes=[*case.nodes[:number], dict.fromkeys(node, options), *case.nodes[number + 1 :]])
    for name in case.thresholds:
        yield replace(case, thresholds={key: value for key, value in case.thresholds.items() if key != name})


def _fewer(count: int) -> list[int]:
    return [fewer for fewer in (count // 8, count // 2) if fewer]


def _simpler(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for key, value in options.items():
        if key in ("name", "from", "dtype", "vocab_size"):
            continue
        if key != "shape":
            yield {other: kept for other, kept in options.items() if other != key}
        if type(value) is int:
            yield from ({**options, key: fewer} for fewer in _fewer(value))
        for position, item in enumerate(value if isinstance(value, list) else ()):
            for fewer in _fewer(item) if type(item) is int else ():
                yield {**options, key: [*value[:position], fewer, *value[position + 1 :]]}


def _without(case: Case, dropped: list[Node]) -> Case:
    """Whatever read a dropped node reads that node's first input."""
    gone = [options_of(node) for node in dropped]
    sources = {each["name"]: each["from"][0] for each in gone if "from" in each and each["name"] not in case.outputs}

    def resolved(name: str) -> str:
        return resolved(sources[name]) if name in sources else name

    nodes = [deepcopy(node) for node in case.nodes if options_of(node)["name"] not in sources]
    for options in (options_of(node) for node in nodes if "input" not in node):
        options["from"] = [*map(resolved, options["from"])]
    return _pruned(replace(case, nodes=nodes), case.train["losses"])


def _pruned(case: Case, losses: dict[str, Any]) -> Case:
    """Without the nodes that no output needs."""
    needed = set(case.outputs)
    for options in map(options_of, reversed(case.nodes)):
        needed.update(options.get("from", ()) if options["name"] in needed else ())
    nodes = [node for node in case.nodes if options_of(node)["name"] in needed]
    return replace(case, nodes=nodes, train={**case.train, "losses": losses})
