"""Guesses at what was meant: slips of the finger, of YAML, and names from Keras and PyTorch."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

from graphc_compiler.text import listing, quote

_MOST_LISTED = 14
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
    "frozen": "trainable requiresgrad freeze",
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
    "learning_rate": "lr",
    "epochs": "numepochs maxepochs",
    "clip_norm": "clipnorm gradientclipval maxgradnorm",
    "mean_squared_error": "mse mseloss",
    "mean_absolute_error": "mae l1loss",
    "categorical_cross_entropy": "crossentropy crossentropyloss sparsecategoricalcrossentropy nllloss",
    "binary_cross_entropy": "bce bceloss bcewithlogitsloss",
    "accuracy": "acc",
    "auc": "rocauc",
}

_INFERRED = "infeatures inchannels inputsize inputdim inputshape numfeatures normalizedshape embeddim"


def _squash(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).lower()


def nearest(name: str, known: Collection[str]) -> str | None:
    if len(known) > _MOST_COMPARED:
        return None
    squashed, by_squashed = _squash(name[:100]), {_squash(candidate): candidate for candidate in known}
    foreign = (own for own, others in _KNOWN_ELSEWHERE_AS.items() if own in known and squashed in others.split())
    if found := next(foreign, None) if squashed not in by_squashed or name == "Linear" else None:
        return found
    return next((by_squashed[match] for match in difflib.get_close_matches(squashed, by_squashed, 1, 0.7)), None)


def name_hint(name: str, known: Collection[str], plural: str) -> str | None:
    """Help for `name`, which is not among the `known`."""
    if (match := re.fullmatch(r"(\w+) *[:= ] *(\S.*)", name[:200])) and match[1] in known:
        return f"write {quote(f'{match[1]}: {match[2]}')}, with a colon and a space"
    if (found := nearest(name, known)) == "frozen" and _squash(name) in ("trainable", "requiresgrad"):
        return "write `frozen: true` to stop training it"
    if found:
        return f"did you mean {quote(found)}?"
    if _squash(name) in _INFERRED.split():
        return "leave it out: the size of a layer's input is inferred"
    if known and len(known) <= _MOST_LISTED:
        return f"the {plural} are {listing(map(quote, known))}" if len(known) > 1 else f"there is only {quote(*known)}"
    return None


def value_hint(name: str, value: Any, schema: dict[str, Any]) -> str | None:
    """Help for a `value` of the option `name`, or of an item of it, that does not fit `schema`."""
    if name == "shape" and (value in (None, -1) or str(value).lower() in ("none", "batch", "n", "?")):
        return "shapes leave out the batch axis: write `[784]`, not `[null, 784]`"
    if not isinstance(value, str):
        return None
    if "boolean" in schema.get("type", ()) and value.lower() in ("yes", "on", "y", "no", "off", "n"):
        return f"write `{'true' if value.lower() in ('yes', 'on', 'y') else 'false'}`"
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
    return f"did you mean {quote(found)}?" if found else None


def syntax_hint(lines: Sequence[str], problem: str) -> str | None:
    """Help for a YAML error, from the lines around the place where it was noticed."""
    for line in (line[:200] for line in lines):
        if re.match(r"[ -]*\t", line):
            return "indent with spaces: YAML does not allow tabs"
        if re.search(r"(^ *|[:-])[\xa0\u2003\u3000]", line):
            return "use ordinary spaces: there is one of another kind here, such as a no-break space"
        if line.startswith("```"):
            return "remove the lines of backticks around the spec"
        if match := re.search(r": +([>|@%`*&!][^#]*?) *(#.*)?$", line):
            return f'put the value in quotes: "{match[1]}"'
        if re.search(r"[\[,] *[>|@%`*&!?]", line):
            return "put a value that starts with a symbol in quotes"
        if match := re.match(r"[ -]*(\w+):(\S.*)", line):
            return f"write {quote(f'{match[1]}: {match[2]}')}, with a space after the colon"
        if match := re.match(r" *-([a-zA-Z].*)", line):
            return f"write {quote(f'- {match[1]}')}, with a space after the dash"
    if "mapping values" in problem:
        return (
            "check the indentation and the line above; a node with several options is `dense: {units: 10, name: out}`"
        )
    if "escape" in problem or "hexdecimal" in problem:
        return "a backslash has a meaning in double quotes: use single quotes, or `/` in a path"
    if re.search(r"',' or '[\]}]'", problem):
        return "close the bracket, or put a comma between items"
    if re.search("expected (key|'-'|<block end>)", problem):
        return "line this up with the other items of its list or map"
    return None
