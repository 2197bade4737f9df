"""Turn a file's bytes into text."""

import gzip
import math
import zlib
from pathlib import Path

import charset_normalizer

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the text of a file, gzipped or not, with its lines ended by newlines."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            text = _decode(file.read(), encoding)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError("this is not a whole gzip file. Download it again.") from error
    except UnicodeError, LookupError:
        text = None
    # pandas would end a cell at a NUL without a word.
    if text is None or "\0" in text:
        raise ValueError(
            f"this is damaged or not {encoding or 'UTF-8, UTF-16 or Windows-1252'} text. "
            "Save it as UTF-8, or pass encoding=, such as 'utf-16-le' or 'gb18030'."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _decode(data: bytes, encoding: str | None) -> str | None:
    if encoding:
        return data.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    # A table is unlike prose. Judged as prose, valid UTF-8 can lose, so the judging is turned off.
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=math.inf
    )
    return str(matches.best()) if matches else None
