"""`init_from`: starting one model from the weights of another."""

from pathlib import Path

from graphc.core.state import read_model
from graphc_compiler.spec import Network
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.store import Store
from graphc_runtime.wording import listed


class Donor:
    def __init__(self, path: Path) -> None:
        state = read_model(path)
        state.require_single("used for `init_from`")
        self.path, self.weights, self.preprocessing = path, state.programs.weights, state.preprocessing

    def copy_into(self, weights: Store, network: Network) -> list[str]:
        """Copies the weights whose names and shapes match, and says what became of each."""
        copied = {name: None for name, shape in weights.shapes.items() if self.weights.shapes.get(name) == shape}
        fresh = [name for name in weights if name not in copied]
        unused = [name for name in self.weights if name not in copied]
        frozen = {node.owner for node in network.nodes.values() if node.frozen}
        for name in fresh:
            if (node := name.rpartition(".")[0]) in frozen:
                theirs = self.weights.shapes.get(name)
                cause = (
                    f"has no `{name}`"
                    if theirs is None
                    else f"has shape {theirs} for `{name}`, not {weights[name].shape}"
                )
                raise GraphcError(f"`{node}` is frozen, so it would keep its random weights: {self.path} {cause}")
        if not copied:
            raise GraphcError(
                f"no weight of {self.path} has the name and shape of one here: it has {listed(unused)}, "
                f"and this model {listed(fresh)}"
            )
        for name in copied:
            weights[name][...] = self.weights[name]
        outcomes = {f"copied from {self.path}": copied, "starting afresh": fresh, f"left in {self.path}": unused}
        return [f"{outcome}: {listed(names)}" for outcome, names in outcomes.items() if names]
