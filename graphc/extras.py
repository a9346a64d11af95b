"""Optional features: where a package is missing, the error gives the command that installs it."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graphc_runtime.errors import GraphcError


class MissingExtraError(GraphcError, ImportError):
    """Also an ImportError, so that the usual guard around an optional import catches it."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Goes around the imports of `feature`, whose packages the `extra` of pyproject.toml brings."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise MissingExtraError(
            f"{feature} needs the `{package}` package, which is not installed\nhelp: {install_command(extra)}"
        ) from None


def install_command(extra: str) -> str:
    """The command names the place that this copy came from, since `graphc` on PyPI is an unrelated project."""
    from importlib.metadata import distributions
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    installed = next(iter(distributions(name="graphc")), None)
    record = {name: installed and installed.read_text(name) for name in ("INSTALLER", "direct_url.json")}
    if (record["INSTALLER"] or "").strip() == "uv":
        pip = ["uv", "pip", "install", "--python", sys.executable]
    else:
        pip = [sys.executable, "-m", "pip", "install"]

    origin = json.loads(record["direct_url.json"] or "{}")  # PEP 610
    url = origin.get("url", "")
    if vcs := origin.get("vcs_info"):
        return shlex.join([*pip, f"graphc[{extra}] @ {vcs['vcs']}+{url}@{vcs['commit_id']}"])
    if url and not url.startswith("file:"):
        return shlex.join([*pip, f"graphc[{extra}] @ {url}"])
    if url and (path := Path(url2pathname(urlsplit(url).path))).exists():
        editable = ["--editable"] if origin.get("dir_info", {}).get("editable") else []
        return shlex.join([*pip, *editable, f"{path}[{extra}]"])
    return f"in a clone of graphc, run {shlex.join([*pip, f'.[{extra}]'])}"
