"""A trace's columns as numbers. How a value is spelled is settled by its whole column, never by a guess."""

import datetime
import re
from collections.abc import Sequence
from enum import StrEnum

from autoscaler.policy import parse_duration
from autoscaler.policy.problems import quote
from autoscaler.simulator.settings import InputError

Cell = tuple[int, str]  # Its line and its text.


class Decimal(StrEnum):
    """The mark before a number's fraction."""

    POINT = "point"
    COMMA = "comma"


class DateOrder(StrEnum):
    """Which comes first in a date such as 01/02/2030."""

    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"


def _number(group: str, mark: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?", re.ASCII)


_NUMBERS = {Decimal.POINT: _number(",", "."), Decimal.COMMA: _number(".", ",")}
_TO_PYTHON = {
    Decimal.POINT: str.maketrans("", "", ", '\u2019"),
    Decimal.COMMA: str.maketrans(",", ".", ". '\u2019"),
}
_CLOCK = re.compile(r"(\d{1,5}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)", re.ASCII)
_ZONE = r"(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?(?: UTC)?"
_TIME = rf"(?:[ T,]+(\d{{1,2}})[:.](\d\d)(?:[:.](\d\d)([.,]\d+)?)? ?([AP]M)? ?{_ZONE})?"
_DATE = re.compile(rf"(\d{{1,4}}|[A-Z]{{3,9}})([-/. ]) ?(\d{{1,2}}|[A-Z]{{3,9}})[-/., ]+(\d{{1,4}}){_TIME}")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMBERS.values())


def is_date(text: str) -> bool:
    return _DATE.fullmatch(text.upper()) is not None or (not is_number(text) and _iso(text) is not None)


def is_value(text: str) -> bool:
    return is_number(text) or is_date(text) or _CLOCK.fullmatch(text) is not None


def decimal_mark(cells: Sequence[Cell], separator: str) -> Decimal | None:
    """The mark that these numbers prove, if any does."""
    proof: dict[Decimal, Cell] = {}
    for cell in cells:
        if "," in cell[1] or "." in cell[1]:
            fits = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell[1])]
            if len(fits) == 1:
                proof.setdefault(fits[0], cell)
    if len(proof) > 1:
        (line, text), (other_line, other) = proof[Decimal.COMMA], proof[Decimal.POINT]
        raise InputError(
            f"line {line} has a decimal comma, {quote(text)}, and line {other_line} a decimal point, "
            f"{quote(other)}; use one of them throughout"
        )
    if not proof and separator != ";" and not any("," in text for _, text in cells):
        return Decimal.POINT  # Where points group thousands, spreadsheets separate with semicolons.
    return next(iter(proof), None)


def read_seconds(cell: Cell, column: str, mark: Decimal | None, unit: float) -> float:
    """A number of `unit` seconds, or 1:30:00, or 1m30s."""
    line, text = cell
    if mark is None and is_number(text) and ("," in text or "." in text):
        raise InputError(
            f"line {line}: {quote(text)} could have decimals or thousands; "
            "give --decimal point or --decimal comma"
        )
    mark = mark or Decimal.POINT
    if _NUMBERS[mark].fullmatch(text):
        value = float(text.translate(_TO_PYTHON[mark])) * unit
        if value < 0:
            raise InputError(f"line {line}: the {column} {quote(text)} is negative")
        return value
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    if not is_number(text):
        try:
            return parse_duration(text.replace(",", ".") if mark is Decimal.COMMA else text)
        except ValueError:
            pass
    if not text:
        raise InputError(f"line {line}: the {column} is empty")
    forms = (
        "seconds, 1m30s or 0:01:30"
        if column == "duration"
        else "seconds, or times such as 2030-01-31 06:00:00"
    )
    raise InputError(f"line {line}: cannot read the {column} {quote(text)}; write {forms}")


def read_dates(cells: Sequence[Cell], order: DateOrder | None) -> list[float]:
    """Seconds since the epoch. A time without a zone is UTC."""
    moments = [None if is_number(text) else _iso(text) for _, text in cells]
    others = {
        index: _DATE.fullmatch(cells[index][1].upper()) for index, at in enumerate(moments) if at is None
    }
    order = order or _date_order([(cells[index], found) for index, found in others.items() if found])
    times = []
    for index, moment in enumerate(moments):
        if moment is None:
            found, (line, text) = others[index], cells[index]
            moment = _spelled(found, order) if found else None
            if moment is None:
                raise InputError(
                    f"line {line}: cannot read the arrival {quote(text)} as a time, like the others; "
                    "write it as 2030-01-31 06:00:00"
                )
        times.append((moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp())
    return times


def _iso(text: str) -> datetime.datetime | None:
    try:
        return datetime.datetime.fromisoformat(text)
    except ValueError:
        return None


def _date_order(dates: list[tuple[Cell, re.Match[str]]]) -> DateOrder:
    unclear = [(cell, at) for cell, at in dates if len(at[1]) <= 2 and (at[1] + at[3]).isdecimal()]
    for _, at in unclear:
        if int(at[1]) > 12 or at[2] == ".":
            return DateOrder.DAY_FIRST
        if int(at[3]) > 12:
            return DateOrder.MONTH_FIRST
    for (line, text), at in unclear:
        if int(at[1]) != int(at[3]):
            raise InputError(
                f"line {line}: {quote(text)} could begin with the day or the month; "
                "give --date-order dmy or --date-order mdy"
            )
    return DateOrder.DAY_FIRST


def _spelled(found: re.Match[str], order: DateOrder) -> datetime.datetime | None:
    first, _, second, third, hours, minutes, seconds, fraction, half, zone = found.groups()
    if first.isdecimal() and len(first) == 4:
        year, month, day = first, second, third
    elif first.isalpha() or (second.isdecimal() and order is DateOrder.MONTH_FIRST):
        month, day, year = first, second, third
    else:
        day, month, year = first, second, third
    hour = int(hours or 0) % 12 + 12 * (half == "PM") if half else int(hours or 0)
    try:
        number = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
        date = f"{int(year) + 2000 * (len(year) <= 2):04}-{number:02}-{int(day):02}"
    except ValueError:
        return None
    offset = zone if zone and zone[0] in "+-" else "Z"
    return _iso(f"{date}T{hour:02}:{minutes or '00'}:{seconds or '00'}{fraction or ''}{offset}")
