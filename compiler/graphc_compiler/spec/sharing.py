"""`share: NODE`, which reuses the weights of a node or a block."""

import re

from graphc_compiler.diagnostics import Label
from graphc_compiler.spec.edges import report_unknown_node
from graphc_compiler.spec.entries import PLACEMENT, Entry
from graphc_compiler.spec.located import Located
from graphc_compiler.spec.validation import Checker
from graphc_runtime.wording import quoted

_OF_THE_WEIGHTS = re.compile("repeat|l1|l2|.*_initializer")
"""Options that say what the weights are, and so have one value for all who share them."""


def share_weights(entries: list[Entry], checker: Checker) -> None:
    """Find whose weights each entry uses, and give it the options that it leaves out."""
    by_name = {entry.name: entry for entry in entries}
    for entry in entries:
        share = entry.spelled.options.get("share")
        if share and share.is_scalar and entry.spelled.kind:
            if owner := _owner(entry, share, by_name, checker):
                _inherit(entry, owner, checker)
            else:
                entry.spelled = entry.spelled._replace(kind="")


def _owner(entry: Entry, share: Located, by_name: dict[str, Entry], checker: Checker) -> Entry | None:
    owner = by_name.get(share.as_text())
    if share in checker.excused or (owner and not owner.spelled.kind):
        return None
    if not owner:
        report_unknown_node(Label(share.span, share.as_text()), by_name, checker)
    elif owner.spelled.kind != entry.spelled.kind:
        message = f"{quoted(entry.spelled.kind)} cannot share the weights of {quoted(owner.spelled.kind)}"
        checker.report("invalid-share", message, share.span, owner.spelled.span)
    elif further := owner.spelled.options.get("share"):
        message = f"{quoted(owner.name)} has no weights of its own to share"
        checker.report("invalid-share", message, share.span, further.span, help="name the node that has")
    else:
        return owner
    return None


def _inherit(entry: Entry, owner: Entry, checker: Checker) -> None:
    own, theirs = entry.spelled.options, owner.spelled.options.without(*PLACEMENT)
    for key in filter(_OF_THE_WEIGHTS.fullmatch, own.value):
        if key not in theirs.value or theirs.value[key].plain() != own.value[key].plain():
            message = f"{quoted(key)} differs from that of {quoted(owner.name)}, whose weights this node shares"
            checker.report("invalid-share", message, own.key_span(key), help="set it there, and not here")
    if own.without(*PLACEMENT).value:  # it is described afresh, so no activation means none
        theirs = theirs.without("activation")
    entry.owner, entry.inherited = owner, theirs.value.keys() - own.value.keys()
    options = Located(theirs.value | own.value, own.span, keys={**theirs.keys, **own.keys})
    entry.spelled = entry.spelled._replace(options=options)
