"""A network: the graph of nodes that a spec describes, with its shapes and its trace."""
