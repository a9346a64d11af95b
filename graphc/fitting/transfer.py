"""`init_from`: starting one model from the weights of another."""

from pathlib import Path

from graphc.state.serialization import read_model
from graphc_compiler.network import Network
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.store import Store
from graphc_runtime.wording import listed


class Pretrained:
    def __init__(self, path: Path, members: int) -> None:
        """An ensemble can start another of `members`, member by member."""
        state = read_model(path)
        if members == 1:
            state.require_single("used for `init_from` without `train.members`")
        self.members = state.members or (state.programs.weights,)
        self.path, self.weights, self.preprocessing = path, self.members[0], state.preprocessing
        self.seen = state.seen

    def copy_into(self, weights: Store, network: Network, member: int = 0) -> None:
        """Copies the weights whose names and shapes match."""
        copied, fresh, unused = self._match(weights)
        frozen = {node.owner for node in network.nodes.values() if node.frozen}
        for name in fresh:
            if (node := name.rpartition(".")[0]) in frozen:
                theirs, ours = self.weights.shapes.get(name), weights.shapes[name]
                cause = f"has no `{name}`" if theirs is None else f"has shape {theirs} for `{name}`, not {ours}"
                raise GraphcError(f"`{node}` is frozen, so it would keep its random weights: {self.path} {cause}")
        if not copied:
            raise GraphcError(
                f"no weight of {self.path} has the name and shape of one here: it has {listed(unused)}, "
                f"and this model {listed(fresh)}"
            )
        for name in copied:
            weights[name][...] = self.members[member % len(self.members)][name]

    def summary(self, weights: Store) -> list[str]:
        """Lines that say what `copy_into` does with each weight."""
        outcomes = f"copied from {self.path}", "starting afresh", f"left in {self.path}"
        return [f"{how}: {listed(names)}" for how, names in zip(outcomes, self._match(weights), strict=True) if names]

    def _match(self, weights: Store) -> tuple[list[str], list[str], list[str]]:
        """The names that both models have with one shape, the others of `weights`, and the others of this model."""
        ours, theirs = weights.shapes, self.weights.shapes
        return (
            [name for name, shape in ours.items() if theirs.get(name) == shape],
            [name for name, shape in ours.items() if theirs.get(name) != shape],
            [name for name, shape in theirs.items() if ours.get(name) != shape],
        )
