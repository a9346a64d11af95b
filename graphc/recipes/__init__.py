"""The specs that `graphc init` writes. They train well as they are, and their comments say what to try next.

tables    the network and its training for a table
series    the same for a series
writing   the spec's text, with the `data` section that both share
"""
