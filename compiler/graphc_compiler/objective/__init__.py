"""What a network is trained for. Losses, metrics and optimizers are traced into its IR, so that they fuse with it.

Each file uses only those before it. `supervision` says what an output is compared with, `weighting` how much each
element counts, and `pair` puts output and target side by side. `losses` and `metrics` are functions of a pair, and a
`head` chooses them for one output. `optimizers` are chains of `transforms`, and `schedules` vary their rate.
`objective` joins all these into the IR's functions, with `all_reduce` for several processes and `confusion` for counts.
"""

from graphc_compiler.objective.head import Head
from graphc_compiler.objective.losses import Loss, default_loss, loss
from graphc_compiler.objective.metrics import Metric, default_metrics, metric
from graphc_compiler.objective.objective import Objective, TrainingStep
from graphc_compiler.objective.optimizers import Optimizer, optimizer
from graphc_compiler.objective.pair import Pair

__all__ = ["Head", "Loss", "Metric", "Objective", "Optimizer", "Pair", "TrainingStep"]
__all__ += ["default_loss", "default_metrics", "loss", "metric", "optimizer"]
