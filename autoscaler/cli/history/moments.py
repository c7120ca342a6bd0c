"""Times as people type them, and as they are printed back."""

import re
from datetime import datetime, time, timedelta, tzinfo
from typing import NamedTuple

import typer

from autoscaler.policy import parse_duration

_FORMS = "write 02:10, 2h for two hours ago, or 2030-01-31T02:10:00Z"
# A time that was copied from a machine whose clock is a little ahead.
_SKEW = 5.0


class Moment(NamedTuple):
    """A time, with the zone that it named. Without one, it is this machine's."""

    seconds: float
    zone: tzinfo | None = None

    def show(self, seconds: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
        return self._local(seconds).strftime(form)

    def show_near(self, seconds: float) -> str:
        """Without the date, if that is its own."""
        is_same_day = self._local(seconds).date() == self._local(self.seconds).date()
        return self.show(seconds, "%H:%M:%S") if is_same_day else self.show(seconds)

    @property
    def zone_name(self) -> str:
        local = self._local(self.seconds)
        offset, name = f"UTC{local.isoformat(timespec='seconds')[19:]}", local.tzname() or ""
        named = name if name == "UTC" else f"{name}, {offset}" if name.isalpha() else offset
        return f"{named}, this machine's zone" if self.zone is None else named

    def _local(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(seconds).astimezone(self.zone)


def parse_moment(text: str, now: float, flag: str) -> Moment:
    """A time of day is its last occurrence."""
    try:
        moment = _parse(re.sub(r" ?(UTC|GMT)$", "Z", text.strip().upper()), now)
    except (ValueError, OverflowError, OSError):
        raise typer.BadParameter(f"{text[:80]!r} is not a time; {_FORMS}", param_hint=flag) from None
    if not 0 < moment.seconds <= now + _SKEW:
        where = "in the future" if moment.seconds > now else "before 1970"
        raise typer.BadParameter(f"{text[:80]!r} is {where}", param_hint=flag)
    return moment._replace(seconds=min(moment.seconds, now))


def _parse(text: str, now: float) -> Moment:
    if text == "NOW":
        return Moment(now)
    if re.fullmatch(r"[0-9.]+", text):  # 0210 could be a time of day, or seconds.
        if not re.fullmatch(r"[0-9]{10}(\.[0-9]+)?", text):
            raise ValueError(text)
        return Moment(float(text))
    if re.match(r"[0-9]{1,2}:[0-9]", text):
        of_day = time.fromisoformat(text if text[2] == ":" else f"0{text}")
        today = datetime.combine(datetime.fromtimestamp(now, of_day.tzinfo).date(), of_day)
        last = today if today.timestamp() <= now + _SKEW else today - timedelta(days=1)
        return Moment(last.timestamp(), of_day.tzinfo)
    if re.match(r"[0-9]{4}-", text):
        stated = datetime.fromisoformat(text)
        return Moment(stated.timestamp(), stated.tzinfo)
    return Moment(now - parse_duration(text.removeprefix("-").removesuffix("AGO")))
