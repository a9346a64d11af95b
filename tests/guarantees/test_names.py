import ast

import numpy as np

import graphc as gc
from support.commands import graphc
from support.models import bits, fit, line, plane, write_spec

NAMES = ["x\"\"\"'''\nraise SystemExit #\\", "\x1b[2J<script>{0}\rassert False"]


def test_names_stay_text_in_generated_source(tmp_path):
    spec = write_spec(
        tmp_path, [{"input": {"name": NAMES[0], "shape": [2]}}, {"dense": {"name": NAMES[1], "units": 1}}]
    )
    source = graphc("compile", spec, "--emit", "python").stdout
    assert "def forward" in source and source.replace("\n", "").isprintable()
    assert not [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Raise | ast.Assert)]

    named, plain = gc.load(spec), line()
    named.params[NAMES[1]]["kernel"] = plain.params["dense_0"]["kernel"]
    for model in (named, plain):
        fit(model, *plane(), epochs=1)
    assert list(bits(named).values()) == list(bits(plain).values())
    assert np.array_equal(named.predict(plane()[0]), plain.predict(plane()[0]))
