import os
import signal

import pytest

from graphc_compiler import passes

passes.verify_each_pass = True
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Tests never touch the user's cache. Parallel workers share one; set $GRAPHC_CACHE to keep it between runs."""
    base = tmp_path_factory.getbasetemp()
    os.environ.setdefault("GRAPHC_CACHE", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"))
