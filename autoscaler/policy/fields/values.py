"""Readers for single values. YAML scalars arrive as text, and their field decides what they mean."""

import calendar
import datetime
import math
import re
import zoneinfo
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import TypeVar

from cronsim import CronSim, CronSimError

from autoscaler.limits import MAX_SIZE
from autoscaler.policy.problems import FieldError, did_you_mean, quote

MAX_DURATION = 366 * 86400.0
MAX_CRON_LENGTH = 1024

_NUMBER = re.compile(r"[-+]?(?:[0-9]++(?:_[0-9]++)*+\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_DURATION_PART = re.compile(r"\s*+([0-9]++(?:\.[0-9]++)?|\.[0-9]++)\s*+([a-z]++)")
_UNITS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1.0: "s sec secs second seconds",
        60.0: "m min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
        604800.0: "w week weeks",
    }.items()
    for name in names.split()
}
_TIME = re.compile(r"([0-9]{1,2})(?::([0-9]{2})(?::([0-9]{2}))?)?\s*([ap]m)?")
_CRON_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_Choice = TypeVar("_Choice", bound=StrEnum)


@dataclass(frozen=True, slots=True)
class Rate:
    """A limit on change: workers a minute or, with `percent`, a percentage (50 is half) of the size."""

    amount: float
    percent: bool = False

    def __str__(self) -> str:
        return f"{self.amount:.10g}{'%' if self.percent else ''}"


def read_text(value: object) -> str:
    if not isinstance(value, str):
        raise FieldError(f"expected text, not {quote(value)}", "quote text that starts with { or [")
    if not value.strip():
        raise FieldError("is empty", "give it a value or remove it")
    return value.strip()


def read_number(value: object) -> float:
    text = str(value).strip() if isinstance(value, str | int | float) else ""
    if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    hint = "use a decimal point and no thousands separator" if re.fullmatch(r"[0-9,. ']+", text) else ""
    raise FieldError(f"expected a number, not {quote(value)}", hint)


def read_integer(value: object) -> int:
    number = read_number(value)
    if not number.is_integer():
        raise FieldError(f"expected a whole number, not {quote(value)}")
    if isinstance(value, str) and re.fullmatch(r"[1-9][0-9]{0,2}\.000", value.strip()):
        raise FieldError(f"{quote(value)} is ambiguous", f"write {number:.0f} or {number * 1000:.0f}")
    if abs(number) > MAX_SIZE:
        raise FieldError(f"{quote(value)} is too large", f"the limit is {MAX_SIZE}")
    return int(number)


def read_flag(value: object) -> bool:
    word = str(value).strip().lower()
    if word in ("true", "yes", "y", "on", "1"):
        return True
    if word in ("false", "no", "n", "off", "0"):
        return False
    raise FieldError(f"expected true or false, not {quote(value)}")


def read_choice(choices: type[_Choice], value: object) -> _Choice:
    word = re.sub(r"[-_ ]", "", read_text(value).lower())
    for choice in choices:
        if word == choice.replace("-", ""):
            return choice
    raise FieldError(f"{quote(value)} is not one of {', '.join(choices)}", did_you_mean(word, choices))


def parse_duration(value: object) -> float:
    """Seconds, from `90s`, `1m30s`, `2 hours` or a bare number. Raises ValueError."""
    text = str(value).strip().lower() if isinstance(value, str | int | float) else ""
    seconds = float(text) if _NUMBER.fullmatch(text) else _add_up_units(text)
    if seconds is None:
        raise FieldError(f"{quote(value)} is not a duration", "write 90s, 1m30s, 2h or a number of seconds")
    if not 0 <= seconds <= MAX_DURATION:
        raise FieldError(f"{quote(value)} is out of range", "a duration lies between 0s and 366d")
    return seconds


def _add_up_units(text: str) -> float | None:
    seconds, position = 0.0, 0
    while (part := _DURATION_PART.match(text, position)) and part[2] in _UNITS:
        seconds += float(part[1]) * _UNITS[part[2]]
        position = part.end()
    return seconds if text and position == len(text) else None


def _split_percent(value: object) -> tuple[float, bool]:
    if isinstance(value, str) and value.rstrip().endswith("%"):
        return read_number(value.rstrip()[:-1]), True
    return read_number(value), False


def read_fraction(value: object) -> float:
    number, percent = _split_percent(value)
    fraction = number / 100 if percent else number
    if not 0 <= fraction < 1:
        hint = f"did you mean {number:g}%?" if 1 <= number < 100 else "write it as 0.1 or 10%"
        raise FieldError(f"{quote(value)} is not at least 0 and below 1 (100%)", hint)
    return fraction


def read_percentile(value: object) -> float:
    number, _ = _split_percent(value.strip().lower().removeprefix("p") if isinstance(value, str) else value)
    if not 1 < number <= 100:
        hint = f"did you mean {number * 100:g}?" if 0 < number <= 1 else ""
        raise FieldError(f"{quote(value)} is not a percentage above 1 and up to 100", hint)
    return number


def read_rate(value: object) -> Rate:
    if isinstance(value, Rate):
        return value
    amount, percent = _split_percent(value)
    if amount <= 0 or not (percent or amount.is_integer()) or amount > MAX_SIZE:
        raise FieldError(f"{quote(value)} is not a rate", "write a count above 0, such as 10, or 50%")
    return Rate(amount if percent else int(amount), percent)


def read_time(value: object) -> datetime.time:
    if isinstance(value, datetime.time):
        return value
    parts = _TIME.fullmatch(str(value).strip().lower())
    if parts and (parts[2] or parts[4]):
        hour, minute, second = (int(part or 0) for part in parts.groups()[:3])
        if parts[4] and 1 <= hour <= 12:
            hour = hour % 12 + (12 if parts[4] == "pm" else 0)
        elif parts[4]:
            hour = 24
        if hour < 24 and minute < 60 and second < 60:
            return datetime.time(hour, minute, second)
    raise FieldError(f"{quote(value)} is not a time of day", 'write it as "06:00", from 00:00 to 23:59')


@cache
def _zone_names() -> frozenset[str]:
    return frozenset(zoneinfo.available_timezones())  # It opens every zone's file.


def read_timezone(value: object) -> datetime.tzinfo:
    if isinstance(value, datetime.tzinfo):
        return value
    name = read_text(value)
    if name.upper() in ("UTC", "Z"):
        return datetime.UTC
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError, ImportError, TypeError, RecursionError):
        hint = did_you_mean(name, _zone_names(), "use an IANA name, such as Europe/Berlin")
        raise FieldError(f"unknown time zone {quote(name)}", hint) from None


def read_cron(value: object) -> str:
    """Five fields that cronsim accepts, with a CronJob's macros and `?` spelt out."""
    text = " ".join(read_text(value).split())
    text = _CRON_MACROS.get(text.lower(), text).replace("?", "*")
    example = 'write minute, hour, day, month and weekday, such as "0 8 * * mon-fri"'
    if len(text) > MAX_CRON_LENGTH:
        raise FieldError(
            f"is longer than {MAX_CRON_LENGTH} characters", "use ranges and steps, such as 0-30/5"
        )
    if len(text.split()) != 5:
        raise FieldError(f"{quote(value)} does not have five fields", example)
    try:
        cron = CronSim(text, datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC))
    except (CronSimError, ValueError) as error:
        raise FieldError(f"{quote(value)} is not a cron expression ({str(error)[:40]})", example) from None
    # cronsim would search fifty years before it gave up.
    lengths = {calendar.monthrange(year, month)[1] for year in (2000, 2001) for month in cron.months}
    if not any(cron.match_day(day) for length in lengths for day in _days_of_months(length)):
        raise FieldError(f"{quote(value)} never fires", example)
    return text


@cache
def _days_of_months(length: int) -> tuple[datetime.date, ...]:
    """The days of seven months of that length, which start on different weekdays."""
    months = {
        calendar.monthrange(year, month): (year, month)
        for year in range(2000, 2028)
        for month in range(1, 13)
    }
    return tuple(
        datetime.date(*months[first, length], day + 1) for first in range(7) for day in range(length)
    )


def is_same_cron(one: str, other: str) -> bool:
    """Whether two expressions from `read_cron` name the same times, however they are spelt."""

    def times(text: str) -> tuple[object, ...]:
        cron = CronSim(text, datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC))
        weekdays = {0 if day == 7 else day for day in cron.weekdays}
        either_day = not cron.day_and
        if either_day and (len(weekdays) == 7 or len(cron.days) == 31):
            return cron.minutes, cron.hours, cron.months, set(range(1, 32)), set(range(7)), False
        return cron.minutes, cron.hours, cron.months, cron.days, weekdays, either_day

    return times(one) == times(other)
