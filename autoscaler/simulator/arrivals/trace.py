"""Reading a CSV of `arrival,duration`, as people and spreadsheets save it."""

import csv
import itertools
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from autoscaler.policy.problems import quote
from autoscaler.simulator.arrivals import cells
from autoscaler.simulator.arrivals.cells import Cell, DateOrder, Decimal
from autoscaler.simulator.settings import MAX_ITEMS, InputError, Item, QueuedItem
from autoscaler.text import decode

MAX_TRACE_BYTES = 128 * 1024 * 1024
_HEADER_WITHIN = 50  # Lines.
_SEPARATORS = (",", ";", "\t", "|", " ")
# Line ends, and what spreadsheets group thousands with. The last two are Windows's single bytes for that.
_PLAIN = (
    ("\r\n", "\n"),
    ("\r", "\n"),
    ("\ufeff", ""),
    ("\u00a0", " "),
    ("\u202f", " "),
    ("\udca0", " "),
    ("\udc92", "\u2019"),
)
# A comment, but not an error such as #N/A; a Markdown fence; a row of totals.
_NO_ITEM = re.compile(r"#(?![A-Z/0]+[!?]?$)|```|(?i:totals?|sum):?$")
_MICRO = re.compile("[\u00b5\u03bc\udcb5](?=s)")
_NAMES = {
    "arrival": ("arrival", "arrivals", "arrivaltime", "arrived", "arrivedat", "timestamp", "time"),
    "duration": ("duration", "durations"),
}
_UNITS = {
    **dict.fromkeys(("", "s", "sec", "secs", "seconds", "utc"), 1.0),
    **dict.fromkeys(("us", "micros", "microseconds"), 1e-6),
    **dict.fromkeys(("ms", "millis", "milliseconds"), 0.001),
    **dict.fromkeys(("min", "mins", "minutes"), 60.0),
    **dict.fromkeys(("h", "hours"), 3600.0),
}
# Numbers this large are Unix times: from 2001, in seconds or in milliseconds.
_UNIX_SECONDS, _UNIX_MILLISECONDS = 1e9, 1e12
# A spreadsheet's count of days, for the years 2009 to 2063.
_SERIAL_DAYS = (40_000, 60_000)


class Trace(NamedTuple):
    """The items of a CSV file, in order of arrival."""

    items: list[Item]
    start: float | None = None  # Since the epoch, if the arrivals have dates.


class _Layout(NamedTuple):
    """Where a file's two columns are, and their units."""

    separator: str
    first_line: int  # Of the data, from 0.
    width: int
    arrival: int = 0
    duration: int = 1
    arrival_unit: float | None = None
    duration_unit: float = 1.0
    queue: int | None = None


def read_trace(
    content: bytes, *, decimal: Decimal | None = None, date_order: DateOrder | None = None
) -> Trace:
    """Raises InputError."""
    lines = _lines(content)
    layout = _layout(lines)
    arrivals: list[Cell] = []
    durations: list[Cell] = []
    queues: list[str] = []
    header = lines[layout.first_line - 1] if layout.first_line else None
    for line, row in _rows(lines, layout.separator, layout.first_line):
        if not any(row) or _NO_ITEM.match(row[0]) or lines[line - 1] == header:
            continue
        if any(row[layout.width :]):
            raise InputError(
                f"line {line} has more than {layout.width} values; "
                "put numbers with a comma in quotes, or separate with semicolons"
            )
        row += [""] * (layout.width - len(row))
        arrivals.append((line, row[layout.arrival]))
        durations.append((line, row[layout.duration]))
        if layout.queue is not None:
            queues.append(sys.intern(row[layout.queue]))
        if len(arrivals) > MAX_ITEMS:
            raise InputError(f"has more than the limit of {MAX_ITEMS:,} items")
    if not arrivals:
        raise InputError("has no rows below its header")

    dated = cells.is_date(arrivals[0][1])
    decimal = decimal or cells.decimal_mark(durations if dated else arrivals + durations, layout.separator)
    if dated:
        times = cells.read_dates(arrivals, date_order)
    else:
        times = [
            cells.read_seconds(cell, "arrival", decimal, layout.arrival_unit or 1.0) for cell in arrivals
        ]
    lengths = [cells.read_seconds(cell, "duration", decimal, layout.duration_unit) for cell in durations]
    first = min(times)
    if not dated and layout.arrival_unit is None:
        if first >= _UNIX_MILLISECONDS:
            times, first = [time / 1000 for time in times], first / 1000
        elif _SERIAL_DAYS[0] <= first < max(times) < min(first + 32, _SERIAL_DAYS[1]):
            line, text = arrivals[0]
            raise InputError(
                f"line {line}: the arrival {quote(text)} looks like a spreadsheet's count of days; "
                "format the column as date and time, or name it arrival_seconds"
            )
    if first >= 100 * _UNIX_SECONDS or first < 0:
        raise InputError("has arrivals outside the years 1970 to 5000; write seconds, or dates and times")
    start = first if dated or first >= _UNIX_SECONDS else None
    items = [Item(time - (start or 0), length) for time, length in zip(times, lengths, strict=True)]
    if queues:
        items = [QueuedItem.of(item, queue) for item, queue in zip(items, queues, strict=True)]
    return Trace(sorted(items), start)


def _lines(content: bytes) -> list[str]:
    if len(content) > MAX_TRACE_BYTES:
        raise InputError(f"is larger than the limit of {MAX_TRACE_BYTES // 2**20} MiB")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError("is a workbook or an archive; save it as CSV")
    try:
        text = decode(content, "surrogateescape")  # Columns that are not read may be in any code page.
    except UnicodeDecodeError:
        raise InputError("is cut off or is not text; save it as CSV in UTF-8") from None
    for odd, plain in _PLAIN:
        text = text.replace(odd, plain)
    if not text.strip():
        raise InputError("is empty")
    return text.rstrip("\x1a").split("\n")


def _rows(lines: list[str], separator: str, first: int = 0) -> Iterator[tuple[int, list[str]]]:
    rest = (f"{line}\n" for line in itertools.islice(lines, first, None))
    reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            # An apostrophe is how a spreadsheet marks a number as text.
            yield first + reader.line_num, [cell.strip().lstrip("'") for cell in row]
    except csv.Error as error:
        raise InputError(f"line {first + reader.line_num} is not CSV: {error}") from None


def _layout(lines: list[str]) -> _Layout:
    top = [
        (index, separator, row)
        for index, line in enumerate(lines[:_HEADER_WITHIN])
        for separator in _SEPARATORS
        for _, row in _rows([line[:10_000]], separator)
        if len(row) > 1
    ]
    headers = []
    for index, separator, row in top:
        arrival, duration = _column(row, "arrival", index), _column(row, "duration", index)
        if arrival and duration:
            queue = next((at for at, cell in enumerate(row) if cell.lower() == "queue"), None)
            columns = arrival[0], duration[0], arrival[1], duration[1] or 1.0, queue
            headers.append(_Layout(separator, index + 1, len(row), *columns))
    if headers:
        # A title may use the same words, but the header comes after it.
        return next((header for header in headers if header.separator != " "), headers[-1])
    values = [
        (index, separator, row)
        for index, separator, row in top
        # A space also stands between a date and its time.
        if all(map(cells.is_number if separator == " " else cells.is_value, row[:2]))
    ]
    if values:
        index, separator, row = max(values, key=lambda entry: (-entry[0], entry[1] in ";\t|"))
        named = [above for at, mark, above in top if at < index and mark == separator and all(above[:2])]
        if named and separator != " ":
            found = ", ".join(map(quote, named[-1][:6]))
            raise InputError(f"needs columns named arrival and duration, but has {found}")
        if not any(row[2:]):
            return _Layout(separator, index, 2)
    raise InputError("needs a header with the columns arrival and duration, or just those two columns")


def _column(row: list[str], column: str, index: int) -> tuple[int, float | None] | None:
    """Its position, and its unit if the name gives one, as in `Duration (ms)`."""
    words = [re.sub(r"[^a-z0-9]|\bin\b", "", _MICRO.sub("u", cell.lower())) for cell in row]
    for name in _NAMES[column]:
        found = [
            (position, _UNITS[unit] if unit else None)
            for position, word in enumerate(words)
            if word.startswith(name) and (unit := word.removeprefix(name)) in _UNITS
        ]
        if len(found) > 1:
            raise InputError(f"line {index + 1} has two {column} columns; keep one")
        if found:
            return found[0]
    return None
