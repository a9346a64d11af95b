"""Reads a text file as pieces of UTF-8, which is what Arrow parses, so that most files are never converted."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from graphc_runtime.data.readers.opening import label, opened
from graphc_runtime.errors import GraphcError

_FIRST_PIECE = 2**19
_SYMBOLS = "€£¢¥°±²³µ·•…½¼¾®©™\N{EN DASH}\N{EM DASH}“”\N{NO-BREAK SPACE}".encode("cp1252")
_LEGACY_ENCODINGS = ("cp1252", "cp1251", "gb18030", "cp932", "cp949", "big5")


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error("graphc.cp1252", _as_windows_1252)


def pieces(path: Path, largest: int) -> Iterator[bytes]:
    """Whole lines, each with a line feed, except perhaps the file's last line.

    Pieces start small, so that threads can share a file of a few megabytes, and grow to about `largest` bytes.
    """
    with opened(path) as file:
        encoding, rest, total = json.detect_encoding(file.peek(4)[:4]), b"", 0
        read = file.read if encoding == "utf-8" else codecs.EncodedFile(file, "utf-8", encoding).read
        if encoding == "utf-8-sig":
            read = file.read
            read(len(codecs.BOM_UTF8))
        while chunk := read(min(largest, max(_FIRST_PIECE, total // 8))):
            if b"\0" in chunk:
                raise GraphcError(
                    f"{label(path)} has NUL bytes, so it is not text; nor is it Parquet, xlsx, NumPy, IDX, gzip or zip"
                )
            total += len(chunk)
            if end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
                lines, rest = b"".join([rest, memoryview(chunk)[:end]]), chunk[end:]
                yield _clean(lines, path)
            else:
                rest += chunk
        if rest := rest.removesuffix(b"\x1a"):  # DOS ends files with Ctrl-Z
            yield _clean(rest, path)


def _clean(data: bytes, path: Path) -> bytes:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    with suppress(UnicodeError):
        if data.isascii() or data.decode():
            return data
    with suppress(UnicodeError):
        if not _is_another_script(data):
            return data.decode(errors="graphc.cp1252").encode()
    raise GraphcError(
        f"{label(path)} is neither UTF-8 nor Windows-1252, so its text would be garbled\n"
        'help: save it as UTF-8, which Excel calls "CSV UTF-8"'
    )


def _is_another_script(data: bytes) -> bool:
    """Asks chardet about the words that are not UTF-8, but for lone accents and symbols, which it misjudges.

    On a table's few words it confuses the other encodings with each other, so its answer is not used to decode.
    """
    text = data.decode(errors="surrogateescape")
    if not (close := re.search(r"[\udc80-\udcff].?[\udc80-\udcff]", text)):
        return False
    sample = text[max(0, close.start() - 2**14) : close.end() + 2**14]
    words = (word for word in re.findall(r"[^\0-?]+", sample) if re.search(r"[\udc80-\udcff]", word))
    evidence = " ".join(dict.fromkeys(words)).encode(errors="surrogateescape")
    if not re.search(rb"[\x80-\xff]", evidence.translate(None, _SYMBOLS)):
        return False
    import chardet

    return chardet.detect(evidence, include_encodings=_LEGACY_ENCODINGS, compat_names=False)["encoding"] != "cp1252"
