"""The operations on tensors that a layer or a loss is written in, beside arithmetic. Each has its gradient."""

from graphc_compiler.ir import *  # noqa: F403
