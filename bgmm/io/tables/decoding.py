"""Turn a file's bytes into text."""

import math
from compression import gzip, zlib, zstd
from pathlib import Path

import charset_normalizer

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_COMPRESSIONS = {".gz": ("gzip", gzip.decompress), ".zst": ("Zstandard", zstd.decompress)}


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the text of a file, compressed or not, with its lines ended by newlines."""
    try:
        text = _decode(_read_bytes(path), encoding)
    except UnicodeError, LookupError:
        text = None
    # pandas would end a cell at a NUL without a word.
    if text is None or "\0" in text:
        raise ValueError(
            f"this is damaged or not {encoding or 'UTF-8, UTF-16 or Windows-1252'} text. "
            "Save it as UTF-8, or pass encoding=, such as 'utf-16-le' or 'gb18030'."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _read_bytes(path: Path) -> bytes:
    if (suffix := path.suffix.lower()) not in _COMPRESSIONS:
        return path.read_bytes()
    name, decompress = _COMPRESSIONS[suffix]
    try:
        return decompress(path.read_bytes())
    except (gzip.BadGzipFile, EOFError, zlib.error, zstd.ZstdError) as error:
        raise ValueError(f"this is not a whole {name} file. Download it again.") from error


def _decode(data: bytes, encoding: str | None) -> str | None:
    if encoding:
        return data.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    # A table is unlike prose. Judged as prose, valid UTF-8 can lose, so the judging is turned off.
    # So is trust in a line that names an encoding, which stays when a file is saved in another.
    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=_ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    return str(matches.best()) if matches else None
