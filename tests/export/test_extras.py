import json
import re
import sys
import tomllib
from pathlib import Path

import pytest

from graphc import GraphcError
from graphc.extras import install_command, needs_extra

ROOT = Path(__file__).parents[2]


@pytest.fixture
def installed_from(tmp_path, monkeypatch):
    def install(origin, installer="pip"):
        record = tmp_path / "graphc-0.1.0.dist-info"
        record.mkdir()
        (record / "METADATA").write_text("Name: graphc\nVersion: 0.1.0\n")
        (record / "INSTALLER").write_text(f"{installer}\n")
        if origin:
            (record / "direct_url.json").write_text(json.dumps(origin))
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(sys, "executable", "python")
        return install_command("onnx")

    return install


def test_a_missing_package_gives_the_command():
    message = r"drawing needs the `no_such` package.*\nhelp: .*install .*\[plots]"
    with pytest.raises(GraphcError, match=message) as caught, needs_extra("plots", "drawing"):
        import no_such.module  # noqa: F401
    assert isinstance(caught.value, ImportError)


def test_an_editable_folder(installed_from, tmp_path):
    (folder := tmp_path / "my code").mkdir()
    command = installed_from({"url": folder.as_uri(), "dir_info": {"editable": True}})
    assert command == f"python -m pip install --editable '{folder}[onnx]'"


def test_a_repository_at_the_same_commit(installed_from):
    origin = {"url": "https://example.com/graphc.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    command = "uv pip install --python python 'graphc[onnx] @ git+https://example.com/graphc.git@abc'"
    assert installed_from(origin, "uv") == command


@pytest.mark.parametrize("origin", [None, {"url": "file:///gone/graphc.whl", "archive_info": {}}])
def test_an_unknown_origin_never_gives_the_bare_name(installed_from, origin):
    assert installed_from(origin) == "in a clone of graphc, run python -m pip install '.[onnx]'"


def test_all_gathers_every_extra_that_the_code_asks_for():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    gathered = set(re.findall(r"[\w-]+", extras["all"][0])) & set(extras)
    source = "".join(path.read_text() for path in ROOT.glob("graphc/**/*.py"))
    assert set(re.findall(r'needs_extra\("([\w-]+)"', source)) <= gathered
