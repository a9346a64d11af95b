import pytest

from graphc_compiler.display import mermaid, table
from graphc_compiler.spec.lints import lint
from support.specs import errors_of, spec_of


def doubling(first, each, count=40):
    return "".join([first, *(each.format(n=n, m=n - 1) for n in range(1, count))])


RUNAWAYS = {
    "bytes": "nodes: [input]\n" + "#" * 9_000_000,
    "levels of nesting": "nodes: " + "[" * 100_000,
    "values, with aliases": doubling("vars:\n  v0: &v0 [1]\n", "  v{n}: &v{n} [*v{m}, *v{m}]\n"),
    "variables written out": doubling("nodes: [input]\nvars:\n  v0: [1]\n", "  v{n}: [$v{m}, $v{m}]\n"),
    "nesting": doubling("vars:\n  v0: &v0 [1]\n", "  v{n}: &v{n} [*v{m}]\n", 2000),
    "repeats written out": "blocks: {a: [relu], b: [a: {repeat: 9999}]}\nnodes: [input, b: {repeat: 9999}]",
    "nodes, with blocks": doubling("nodes: [input, b39]\nblocks:\n  b0: [relu]\n", "  b{n}: [b{m}, b{m}]\n"),
    "blocks within blocks": doubling("nodes: [input, b999]\nblocks:\n  b0: [relu]\n", "  b{n}: [b{m}]\n", 1000),
    "within blocks": doubling(
        f"nodes: [input, {', '.join(f'b{n}' for n in range(500))}]\nblocks:\n  b0: [relu]\n", "  b{n}: [b{m}]\n", 500
    ),
    "parameters": "nodes: [input: {shape: [100000]}, dense: 100000]",
    "values in one example": "nodes: [input: {shape: [100000, 100000]}]",
    "axes": f"nodes: [input: {{shape: {[1] * 60}}}, dense: 1]",
    "2,147,483,647": "nodes: [input, dense: 99999999999999999999]",
    "characters in a name": f"nodes: [input: {'x' * 1000}]",
}


@pytest.mark.parametrize("limit", RUNAWAYS)
def test_a_runaway_spec_is_refused_by_name(limit):
    (found,) = errors_of(RUNAWAYS[limit])
    assert "past the limit of" in found.message
    assert limit in found.message
    assert len(str(found)) < 1000


def test_a_flood_of_mistakes_is_cut_short():
    assert len(errors_of("nodes:\n" + "".join(f"  - unknown{n}\n" for n in range(5000)))) == 100


def test_an_alias_cannot_contain_itself():
    (found,) = errors_of("nodes: &all [*all]")
    assert "refers to nothing" in found.message


def test_a_long_chain_needs_no_recursion_even_when_written_backwards():
    nodes = [f"  - relu: {{name: n{n}, from: n{n + 1}}}\n" for n in range(2000)]
    spec = spec_of("".join(["outputs: [n0]\nnodes:\n", *nodes, "  - input: {name: n2000, shape: [1]}\n"]))
    assert not lint(spec)
    assert mermaid(spec).count("-->") == 500  # folded to what Mermaid draws
    assert "FLOPs: 2,000 " in table(spec)
