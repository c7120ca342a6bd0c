"""Plain text for a person or a pipe. Nothing that passes through here can steer a terminal."""

import json
import shutil
import sys
import textwrap
from collections.abc import Container, Iterable, Iterator, Sequence

import msgspec

from autoscaler.text import printable

_NARROWEST = 20


def terminal_width() -> int | None:
    """None for a pipe, where no line is broken."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line).rstrip())
    sys.stdout.flush()


def print_json(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2), flush=True)


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr, flush=True)


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def percent(share: float | None) -> str:
    """Only all is 100%, and only nothing is 0%."""
    if share is None:
        return "-"
    if 0.99 < share < 1 or 0 < share < 0.0095:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def can_print(text: str) -> bool:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "replace").decode(encoding) == text


def wrapped(lead: str, text: str, width: int | None, indent: int | None = None) -> list[str]:
    """`lead`, then `text`, whose further lines hang under its start or at `indent`."""
    if width is None or not text:
        return [lead + text]
    return textwrap.wrap(
        printable(text),
        max(width, _NARROWEST),
        initial_indent=lead,
        subsequent_indent=" " * (len(lead) if indent is None else indent),
        break_long_words=False,
        break_on_hyphens=False,
    )


def table(
    rows: Sequence[Sequence[str]], width: int | None, *, labels: int = 1, right: Container[int] = ()
) -> Iterator[str]:
    """Nothing is cut. Where `width` is short, a row's first `labels` cells get a line of their own."""
    rows = [[printable(cell) for cell in row] for row in rows]
    sizes = [max(map(len, column)) for column in zip(*rows, strict=True)]
    gap = "  " if width is None or sum(sizes) + 2 * (len(sizes) - 1) <= width else " "
    label_size = sum(sizes[:labels]) + len(gap) * labels
    rest_size = sum(sizes[labels:]) + len(gap) * (len(sizes) - labels - 1)
    room = label_size if width is None else min(label_size, max(width - rest_size, 2))
    for row in rows:
        cells = [
            cell.rjust(size) if index in right else cell.ljust(size)
            for index, (cell, size) in enumerate(zip(row, sizes, strict=True))
        ]
        label = gap.join(cells[:labels]).rstrip()
        if len(label) >= room:
            yield label
            label = ""
        yield (label.ljust(room) + gap.join(cells[labels:])).rstrip()
