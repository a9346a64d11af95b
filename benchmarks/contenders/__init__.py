"""graphc and its peers. Each has a module whose `prepare(job, **options)` gives a Runner."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Contender:
    module: str
    options: dict[str, bool] = field(default_factory=dict)
    one_core: bool = False


CONTENDERS = {
    "graphc": Contender("graphc"),
    "jax-scan": Contender("jax", {"scan": True}),
    "jax-scan/1": Contender("jax", {"scan": True}, one_core=True),
    "jax": Contender("jax"),
    "jax/1": Contender("jax", one_core=True),
    "torch": Contender("torch"),
    "torch/1": Contender("torch", one_core=True),
    "torch-planar": Contender("torch", {"planar": True}),
    "torch-compile": Contender("torch", {"compiled": True}),
    "onnxruntime": Contender("onnxruntime"),
    "onnxruntime/1": Contender("onnxruntime", one_core=True),
    "keras": Contender("keras"),
    "sklearn": Contender("sklearn"),
}
