"""Shell completion, as bash calls it."""

import pytest

from support.commands import graphc


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("graphc exp", ["export"]), ("graphc train --re", ["--resume"]), ("graphc display --format me", ["mermaid"])],
)
def test_it_offers(typed, offered, monkeypatch):
    monkeypatch.setenv("_GRAPHC_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", typed)
    monkeypatch.setenv("COMP_CWORD", str(typed.count(" ")))
    assert graphc().stdout.split() == offered
