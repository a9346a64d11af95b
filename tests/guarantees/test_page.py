import re
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_every_test_that_the_page_of_guarantees_names_exists():
    page = (TESTS.parent / "docs/guarantees.md").read_text()
    cited = re.findall(r"`(\w+/test_\w+\.py)`: ((?:`\w+`(?:, )?)+)", page)
    assert len(cited) == len(re.findall(r"/test_\w+\.py", page))
    for file, names in cited:
        for name in re.findall(r"\w+", names):
            assert re.search(rf"def test\w*{name}", (TESTS / file).read_text()), f"{file} has no test of {name}"
