"""Algebraic rewrites of the tensor IR. Each gives a function of the same meaning that costs less to run."""
