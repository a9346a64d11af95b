"""`share: NODE`, which reuses the weights of a node or a block."""

import re

from graphc_compiler.network import Reference
from graphc_compiler.spec.document.located import Located
from graphc_compiler.spec.nodes.edges import report_unknown_node
from graphc_compiler.spec.nodes.entries import COMMON_OPTIONS, Entry
from graphc_compiler.spec.schema.checker import Checker
from graphc_runtime.wording import quoted

_OF_THE_WEIGHTS = re.compile("repeat|l1|l2|.*_initializer")
"""Options that describe the weights, and so must be equal in all nodes that share them."""


def share_weights(entries: list[Entry], checker: Checker) -> None:
    """Find whose weights each entry uses, and give it the options that it leaves out."""
    by_name = {entry.name: entry for entry in entries}
    for entry in entries:
        share = entry.config.options.get("share")
        if share and share.is_scalar and entry.config.kind:
            if owner := _owner(entry, share, by_name, checker):
                _inherit(entry, owner, checker)
            else:
                entry.config = entry.config._replace(kind="")


def _owner(entry: Entry, share: Located, by_name: dict[str, Entry], checker: Checker) -> Entry | None:
    owner = by_name.get(share.as_text())
    if share in checker.reported or (owner and not owner.config.kind):
        return None
    if not owner:
        report_unknown_node(Reference(share.span, share.as_text()), by_name, checker)
    elif owner.config.kind != entry.config.kind:
        message = f"{quoted(entry.config.kind)} cannot share the weights of {quoted(owner.config.kind)}"
        checker.report("invalid-share", message, share.span, owner.config.span)
    elif further := owner.config.options.get("share"):
        message = f"{quoted(owner.name)} has no weights of its own to share"
        checker.report("invalid-share", message, share.span, further.span, help="name the node that has")
    else:
        return owner
    return None


def _inherit(entry: Entry, owner: Entry, checker: Checker) -> None:
    own, theirs = entry.config.options, owner.config.options.without(*COMMON_OPTIONS)
    for key in filter(_OF_THE_WEIGHTS.fullmatch, own.value):
        if key not in theirs.value or theirs.value[key].plain() != own.value[key].plain():
            message = f"{quoted(key)} differs from that of {quoted(owner.name)}, whose weights this node shares"
            checker.report("invalid-share", message, own.key_span(key), help="set it there, and not here")
    if own.without(*COMMON_OPTIONS).value:  # a node that states options of its own inherits no activation
        theirs = theirs.without("activation")
    entry.owner = owner
    options = Located(theirs.value | own.value, own.span, keys={**theirs.keys, **own.keys})
    entry.config = entry.config._replace(options=options)
