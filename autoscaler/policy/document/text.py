"""From a file's bytes to text, with every line where it was."""

import re
from pathlib import Path
from typing import BinaryIO

from autoscaler.policy.problems import PolicyError, Problem
from autoscaler.text import decode

MAX_FILE_BYTES = 8 * 1024 * 1024

_INDENT = re.compile(r"^[ \u00a0\ufeff]+", re.MULTILINE)


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return read_stream(stream)
    except OSError as error:
        raise PolicyError([Problem(f"cannot read it: {error.strerror}", str(path))]) from None


def read_stream(stream: BinaryIO) -> bytes:
    """Reads one byte past the limit, which is enough for the parser to refuse the input."""
    return stream.read(MAX_FILE_BYTES + 1)


def to_text(content: str | bytes, file: str, max_bytes: int) -> str:
    size = len(content) if isinstance(content, bytes) else len(content.encode(errors="replace"))
    if size > max_bytes:
        raise PolicyError([Problem(f"is larger than the limit of {max_bytes // 1024} KiB", file)])
    try:
        text = decode(content) if isinstance(content, bytes) else content
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise PolicyError([Problem("is not UTF-8 text", file, line, suggestion="save it as UTF-8")]) from None
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if "\ufeff" in text:  # A byte-order mark starts each of several concatenated files.
        text = _INDENT.sub(lambda indent: indent[0].replace("\ufeff", ""), text)
    return text
