"""Names for what `import` writes."""

import re
import zlib


def shortened(name: str, limit: int) -> str:
    """Long names that differ only at their ends stay different."""
    if len(name) <= limit:
        return name
    return f"{name[: limit - 9].rstrip('-.')}-{zlib.crc32(name.encode()):08x}"


def unique_name(wanted: str, taken: set[str]) -> str:
    """A name for a queue or a source, which is added to `taken`."""
    name = stem = re.sub(r"[^-A-Za-z0-9_.]+", "-", wanted).strip("-_.")[:56] or "unnamed"
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    taken.add(name)
    return name
