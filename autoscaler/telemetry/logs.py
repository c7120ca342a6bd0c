"""Structured logs, one line an entry."""

import logging
import sys
from enum import StrEnum
from typing import TextIO

import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor

from autoscaler.text import printable

Log = FilteringBoundLogger


class LogLevel(StrEnum):
    """The least severe kind of entry that is logged."""

    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class LogFormat(StrEnum):
    """How a log line is written: as JSON, or as logfmt."""

    JSON = "json"
    TEXT = "text"


def make_log(level: LogLevel, log_format: LogFormat, stream: TextIO | None = None) -> Log:
    render: list[Processor] = (
        [structlog.processors.JSONRenderer()]
        if log_format is LogFormat.JSON
        else [_escape_controls, structlog.processors.LogfmtRenderer(key_order=["time", "level", "event"])]
    )
    log: Log = structlog.wrap_logger(
        structlog.WriteLogger(stream or sys.stderr),
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            structlog.processors.format_exc_info,
            *render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
    ).bind()
    return log


def _escape_controls(_logger: object, _method: str, entry: EventDict) -> EventDict:
    """Text from a user or a server must not steer the terminal that shows the log."""
    for key, value in entry.items():
        if isinstance(value, bool):
            entry[key] = str(value).lower()
        elif not (text := str(value)).isprintable():
            entry[key] = printable(text)
    return entry
