"""From the `nodes` and `blocks` of a document to the nodes of a network.

`lists` reads each list of nodes into `entries`, through `variables`, `naming`, `weight_sharing` and `edges` in turn.
`expansion` then writes blocks and repeats out.
"""
