"""Compiled programs on disk. The cache only ever saves time: whatever is wrong with it, the result is the same."""

import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

LIMIT = 256 * 2**20
"""Bytes. Past this, what was used longest ago goes."""
_FOLDER = "graphc-code"  # files in it get deleted, so its name must be one that no folder of the user's has
_DIGEST = hashlib.sha256().digest_size


def folder() -> Path:
    if chosen := os.environ.get("GRAPHC_CACHE"):
        return Path(chosen) / _FOLDER
    import platformdirs

    return platformdirs.user_cache_path("graphc") / _FOLDER


def cached[T](key: str, build: Callable[[], T]) -> T:
    """Processes that race each write a whole file, so there is no lock to wait on or leave behind."""
    file = folder() / key
    with suppress(OSError):
        if (payload := _read(file)) is not None:
            found: T = pickle.loads(payload)
            return found
    built = build()
    with suppress(OSError):
        _write(file, pickle.dumps(built))
    return built


def _checksum(file: Path, payload: bytes) -> bytes:
    return hashlib.sha256(file.name.encode() + payload).digest()


def _read(file: Path) -> bytes | None:
    with file.open("rb") as stream:
        status, data = os.fstat(stream.fileno()), stream.read()
    # This is code: it must be whole, and no one else may have been able to write it.
    if status.st_uid != os.geteuid() or status.st_mode & 0o022 or data[:_DIGEST] != _checksum(file, data[_DIGEST:]):
        return None
    with suppress(OSError):
        os.utime(file)
    return data[_DIGEST:]


def _write(file: Path, payload: bytes) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=file.parent)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(_checksum(file, payload) + payload)
        Path(draft).replace(file)
    finally:
        Path(draft).unlink(missing_ok=True)
    kept = 0
    for status, other in sorted(
        ((other.stat(), other) for other in file.parent.iterdir()), key=lambda pair: -pair[0].st_mtime
    ):
        kept += status.st_size
        if kept > LIMIT:
            other.unlink()
