"""A network: a graph of named layers. Of the document that described it, it keeps only places to point errors at.

`node` is one layer in the graph, and `tracer` applies it to tensors. `shapes` infers every node's shape that way.
`network` is the whole graph, and `sizing` fills in what it left to the data.
"""

from graphc_compiler.network.network import Network
from graphc_compiler.network.node import Node, Reference
from graphc_compiler.network.sizing import InputFacts

__all__ = ["InputFacts", "Network", "Node", "Reference"]
