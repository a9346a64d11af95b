"""The `help:` lines of messages. They guess at typing errors, YAML mistakes, and names from Keras and PyTorch."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

from graphc_runtime.wording import joined, quoted

_MOST_LISTED = 40
_MOST_COMPARED = 500

_KNOWN_ELSEWHERE_AS = {
    # Layers and activations
    "dense": "linear fc fullyconnected lazylinear",
    "conv": "conv1d conv2d conv3d convolution depthwiseconv2d",
    "conv_transpose": "convtranspose1d convtranspose2d conv1dtranspose conv2dtranspose deconv",
    "max_pool": "maxpool1d maxpool2d maxpool3d maxpooling1d maxpooling2d maxpooling3d",
    "avg_pool": "avgpool1d avgpool2d avgpool3d averagepooling1d averagepooling2d averagepooling3d",
    "global_avg_pool": "globalaveragepooling1d globalaveragepooling2d",
    "global_max_pool": "globalmaxpooling1d globalmaxpooling2d",
    "batch_norm": "batchnormalization batchnorm1d batchnorm2d bn",
    "layer_norm": "layernormalization",
    "attention": "multiheadattention selfattention",
    "concatenate": "concat cat",
    "reshape": "view unflatten",
    "transpose": "permute",
    "input": "inputlayer",
    "resize": "interpolate",
    "pad": "zeropadding1d zeropadding2d zeropad2d",
    "spatial_dropout": "dropout1d dropout2d",
    "silu": "swish",
    "hard_silu": "hardswish",
    "linear": "none identity",
    # Their options
    "units": "outfeatures hiddensize neurons size width outputdim",
    "filters": "outchannels channels units",
    "kernel_size": "poolsize kernel window size",
    "strides": "stride",
    "dilation": "dilationrate kerneldilation",
    "groups": "featuregroupsize numgroups",
    "use_bias": "bias",
    "kernel_initializer": "init initializer weightinit",
    "l2": "kernelregularizer weightdecay",
    "rate": "p prob probability",
    "axis": "dim",
    "alpha": "negativeslope slope",
    "shape": "inputshape targetshape inputdim size",
    "size": "embeddingdim outputdim dim",
    "vocab_size": "numembeddings inputdim maxtokens",
    "heads": "numheads nhead",
    "causal": "iscausal usecausalmask",
    "epsilon": "eps",
    "eps": "epsilon",
    "from": "input inputs",
    "frozen": "freeze",
    "std": "stddev scale sigma",
    "low": "minval min a",
    "high": "maxval max b",
    "glorot_uniform": "xavieruniform xavier glorot",
    "glorot_normal": "xaviernormal",
    "he_uniform": "kaiminguniform",
    "he_normal": "kaimingnormal kaiming he",
    "full": "constant",
    "normal": "randomnormal",
    "uniform": "randomuniform",
    # Sections and training
    "nodes": "layers model network graph",
    "train": "training fit path file",
    "target": "label labels y",
    "validation": "validationsplit validationdata val valid",
    "test": "testsize testsplit",
    "learning_rate": "lr",
    "steps": "decaysteps totalsteps",
    "factor": "gamma decayrate",
    "every": "decaysteps",
    "exponential": "steplr exponentiallr",
    "cosine": "cosineannealinglr cosinedecay",
    "epochs": "numepochs maxepochs",
    "clip_norm": "clipnorm gradientclipval maxgradnorm",
    "mean_squared_error": "mse mseloss",
    "mean_absolute_error": "mae l1loss",
    "categorical_cross_entropy": "crossentropy crossentropyloss sparsecategoricalcrossentropy nllloss",
    "binary_cross_entropy": "bce bceloss bcewithlogitsloss",
    "accuracy": "acc",
    "auc": "rocauc",
    "mse": "meansquarederror",
    "rmse": "rootmeansquarederror",
    "mae": "meanabsoluteerror",
}

_ADVICE = {
    # Layers and their options
    "infeatures inchannels inputsize numfeatures normalizedshape embeddim": (
        "leave it out: the size of a layer's input is inferred"
    ),
    "inputshape inputdim": "leave it out: the shape belongs to an `input`, which is the first node",
    "trainable requiresgrad": "write `frozen: true` to stop training it",
    "dropout": "dropout is a node of its own, as in `dropout: 0.2`",
    "bidirectional": "it is an option, as in `lstm: {units: 32, bidirectional: true}`",
    "numlayers": "write a node for each layer, with `return_sequences: true` on all but the last",
    "batchfirst": "leave it out: the batch axis is always first",
    "timedistributed": "write the layer alone: `dense` acts on the last axis, and so on each step",
    "upsample upsampling1d upsampling2d upsampling3d scalefactor": "use `resize`, with the new size and not a factor",
    "maskzero paddingidx": "set `padded: true` on the input",
    "output": "the last node is the output, as in `dense: 10`; list several under `outputs:`",
    "sequential residual": "define a group of nodes under `blocks:`",
    "transformer transformerencoder transformerencoderlayer": (
        "define it under `blocks:`, from `attention`, `layer_norm`, `dense` and `add`"
    ),
    "block use": "a block is used by its own name, as a layer is",
    "repeat": "only a block repeats: define one under `blocks:`",
    # Sections and training
    "learningrate lr momentum weightdecay": (
        "that is an option of the optimizer, as in `optimizer: {sgd: {learning_rate: 0.01, momentum: 0.9}}`"
    ),
    "epochs batchsize loss optimizer metrics": "it belongs under `train:`",
    "dataset target validation": "it belongs under `data:`",
    "validationsplit validationdata": "set `validation`: under `data:` in a spec, or as an argument of `fit`",
    "shuffle": "`train.shuffle` orders the batches, and `data.split` chooses the rows to hold out",
    "tmax stepsize": "a schedule counts batches, not epochs: set `steps`, or `every` for `exponential`",
    "lossweights": "write `losses: {OUTPUT: {loss: huber, weight: 0.3}}`",
    "betas": "give `beta_1` and `beta_2` apart",
    "fromlogits": "leave it out: the loss sees exactly one softmax or sigmoid, whether or not the network ends in one",
    "restorebestweights": "leave it out: the best weights are always kept",
    "callbacks": "`early_stopping` and `schedule` are keys of their own, and checkpoints need none",
    "device cuda gpu gpus": "leave it out: graphc runs on the CPU",
}
"""For what graphc does in another way than other libraries. A key lists their names for it, normalized."""

_LONE_VALUES = {
    "input": "a lone value is its name; for a shape, write `input: {shape: [784]}`",
    "embedding": "a lone value is its `size`; for both sizes, write `embedding: {size: 64, vocab_size: 1000}`",
    "concatenate": "name its inputs with `concatenate: {from: [a, b]}`",
    **{kind: f"name its inputs with `{kind}: {{from: [a, b]}}`" for kind in ("add", "subtract", "multiply")},
    **dict.fromkeys(
        ("batch_norm", "layer_norm", "rms_norm", "instance_norm"),
        "leave it out: the size of a layer's input is inferred",
    ),
    "linear": "`linear` is the activation that changes nothing; did you mean `dense`?",
}


def _normalized(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).lower()


def _known_as(name: str, known: Collection[str]) -> str | None:
    """The known name that is `name` spelled another way, or as another library has it."""
    normalized = _normalized(name[:100])
    same = (own for own in known if _normalized(own) == normalized and name != "Linear")  # PyTorch's is `dense`
    foreign = (own for own, others in _KNOWN_ELSEWHERE_AS.items() if own in known and normalized in others.split())
    return next(same, None) or next(foreign, None)


def nearest(name: str, known: Collection[str]) -> str | None:
    if len(known) > _MOST_COMPARED:
        return None
    by_normalized = {_normalized(candidate): candidate for candidate in known}
    close = difflib.get_close_matches(_normalized(name[:100]), by_normalized, 1, 0.7)
    return _known_as(name, known) or next((by_normalized[match] for match in close), None)


def _choices(known: Collection[str], plural: str) -> str | None:
    if not 0 < len(known) <= _MOST_LISTED:
        return None
    return f"the {plural} are {joined(map(quoted, known))}" if len(known) > 1 else f"there is only {quoted(*known)}"


def name_hint(name: str, known: Collection[str], plural: str) -> str | None:
    """Help for `name`, which is not among the `known`."""
    if (match := re.fullmatch(r"(\w+) *[:= ] *(\S.*)", name[:200])) and match[1] in known:
        return f"write {quoted(f'{match[1]}: {match[2]}')}, with a colon and a space"
    if "," in name and name.partition(",")[0] in known:
        return f"write a list: {quoted(f'[{name}]')}"
    found = nearest(name, known)
    return f"did you mean {quoted(found)}?" if found else _choices(known, plural)


def _advice(name: str, known: Collection[str]) -> str | None:
    normalized = _normalized(name[:100])
    advice = next((advice for names, advice in _ADVICE.items() if normalized in names.split()), None)
    return None if _known_as(name, known) else advice


def key_hint(key: str, known: Collection[str]) -> str:
    """Help for an option, or a key of a section, that is not among the `known`."""
    return _advice(key, known) or name_hint(key, known, "keys") or ("remove it" if known else "it has no options")


def kind_hint(kind: str, known: Collection[str], listed: Collection[str]) -> str | None:
    """Help for a kind of layer, loss and so on. If no `known` one is near, it names the `listed` ones."""
    if (call := re.fullmatch(r"(?:\w+\.)*(\w+)\((.*)\)", kind[:200])) and (found := nearest(call[1], known)):
        return f"a spec is not Python: write {quoted(f'{found}: {{option: value}}' if call[2] else found)}"
    return _advice(kind, known) or name_hint(kind, known, "choices") or _choices(sorted(listed), "choices")


def lone_value_hint(kind: str, options: Sequence[str], value: Any) -> str | None:
    """Help for `kind: value`, where the value does not suit the first of `options`, or there are none."""
    if kind in _LONE_VALUES:
        return _LONE_VALUES[kind]
    if not options:
        return f"write just {quoted(kind)}"
    if len(options) > 1 and (isinstance(value, list) or "," in str(value)):
        example = f"{kind}: {{{options[0]}: ..., {options[1]}: ...}}"
        return f"to give several options, name them, as in {quoted(example)}"
    return None


def value_hint(name: str, value: Any, schema: dict[str, Any]) -> str | None:
    """Help for a `value` of the option `name`, or of an item of it, that does not fit `schema`."""
    if name == "shape" and (value in (None, -1) or str(value).lower() in ("none", "batch", "n", "?")):
        return "shapes leave out the batch axis: write `[784]`, not `[null, 784]`"
    if not isinstance(value, str):
        return None
    if "boolean" in schema.get("type", ()) and value.lower() in ("yes", "on", "y", "no", "off", "n"):
        return f"write `{'true' if value.lower() in ('yes', 'on', 'y') else 'false'}`"
    if "boolean" in schema.get("type", ()) and value.lower() in ("true", "false"):
        return "leave out the quotes"
    if name == "data":
        return f"write {quoted(f'data: {{train: {value}, target: COLUMN}}')}"
    if "$" in value:
        return "a variable stands for a whole value, as in `$width`: there are no expressions"
    if re.fullmatch(r"\(?\d+( *[,x] *\d+)+\)?|\(\d+,?\)", value) and name in ("shape", "kernel_size", "strides"):
        return f"write a list, as in `[{', '.join(re.findall('[0-9]+', value))}]`"
    if re.fullmatch(r"[-+]?\d[\d,_ ]*\.?\d*([eE][-+]?\d+)? ?%?", value):
        return "write a plain number, such as `10000` or `0.25`, with no quotes, separators or unit"
    if value == "None":
        return "leave it out, or write `null`"
    words = schema.get("enum") or schema.get("then", {}).get("enum", [])
    found = nearest(value, [word for word in words if isinstance(word, str)])
    return f"did you mean {quoted(found)}?" if found else None


def syntax_hint(lines: Sequence[str], problem: str) -> str | None:
    """Help for a YAML error, from the lines around the place where it was noticed."""
    for line in (line[:200] for line in lines):
        if re.match(r"[ -]*\t", line):
            return "indent with spaces: YAML does not allow tabs"
        if re.search(r"(^ *|[:-])[\xa0\u2003\u3000]", line):
            return "use ordinary spaces: there is one of another kind here, such as a no-break space"
        if match := re.search(r"[${]\{ *(\w+) *\}", line):
            return f"write a variable as {quoted(f'${match[1]}')}"
        if (match := re.match(r" +(data|train|outputs): *$", line)) and "'-'" in problem:
            return f"start {quoted(match[1])} at the margin, as `nodes` does"
        if line.startswith("```"):
            return "remove the lines of backticks around the spec"
        if match := re.search(r": +([>|@%`*&!][^#]*?) *(#.*)?$", line):
            return f'put the value in quotes: "{match[1]}"'
        if re.search(r"[\[,] *[>|@%`*&!?]", line):
            return "put a value that starts with a symbol in quotes"
        if match := re.match(r"[ -]*(\w+):(\S.*)", line):
            return f"write {quoted(f'{match[1]}: {match[2]}')}, with a space after the colon"
        if match := re.match(r" *-([a-zA-Z].*)", line):
            return f"write {quoted(f'- {match[1]}')}, with a space after the dash"
    if "mapping values" in problem:
        example = "`dense: {units: 10, name: out}`"
        return f"check the indentation and the line above; a node with several options is {example}"
    if "escape" in problem or "hexdecimal" in problem:
        return "a backslash has a meaning in double quotes: use single quotes, or `/` in a path"
    if re.search(r"',' or '[\]}]'", problem):
        return "close the bracket, or put a comma between items"
    if re.search("expected (key|'-'|<block end>)", problem):
        return "line this up with the other items of its list or map"
    return None
