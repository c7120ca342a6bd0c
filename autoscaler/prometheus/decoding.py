"""The bodies of Prometheus's HTTP API."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Self

import msgspec
from msgspec import Raw, Struct

from autoscaler.core.model.readings import Missing, Series
from autoscaler.core.model.reasons import Reason

_NOT_PROMETHEUS = Missing(
    Reason.QUERY_FAILED, "the answer is not a Prometheus result; check the source's URL"
)
_HISTOGRAM = Missing(Reason.INVALID_VALUE, "the result is a native histogram; use histogram_count()")
_STATUS_HINTS = {
    401: "check the source's credentials",
    403: "check the source's credentials",
    404: "check the source's URL and path prefix",
}
# VictoriaMetrics starts with the query and the time: that would push the cause out of the message, and
# make each round's error a new one.
_PREAMBLE = re.compile(r'error when executing query="(?:[^"\\]|\\.)*+" [a-z ]++\([^)]*+\): ')
# Remarks of PromQL's own that leave every sample in the result. Some releases list its infos among the
# warnings. Its other warnings, such as one of histograms mixed with floats, say that series were dropped.
_HARMLESS = re.compile(
    r"PromQL info|\d+ more info annotations omitted"
    r"|PromQL warning: (?:(?:ratio|quantile) value should be between|this native histogram metric is not a"
    r"|sort is ineffective|conflicting counter resets|sample has start time that overlaps)"
)

# Makes a server's words fit to show: one short line without secrets.
CleanMessage = Callable[[str], str]


class Overloaded(Missing, frozen=True, gc=False):
    """A refusal for load. It says nothing of the query, and asking in other ways would only add load."""


LIMITED = Overloaded(Reason.QUERY_FAILED, "HTTP 429: the server is limiting requests")
TOO_LONG = Missing(
    Reason.QUERY_REJECTED, "the query is too long for GET, and POST is refused; use a recording rule"
)


class InstantResult(tuple[Series, ...]):
    """The series of an instant query, and the server's time when it answered.

    That is not always `time()`: VictoriaMetrics evaluates 30 s in the past, and dates the result now.
    """

    at: float

    def __new__(cls, series: Iterable[Series], at: float) -> Self:
        instant = super().__new__(cls, series)
        instant.at = at
        return instant


Reply = InstantResult | Missing


class RangeSeries(Struct, frozen=True, gc=False):
    """One series of a range query."""

    labels: Mapping[str, str]
    points: tuple[tuple[float, float], ...]  # Seconds since the epoch, and the value.


class RawResult(Struct, frozen=True, gc=False):
    """A complete, successful answer, whose series are not decoded yet."""

    kind: str = msgspec.field(name="resultType")
    content: Raw = msgspec.field(name="result")


class _Body(Struct, rename="camel", gc=False):
    """The envelope of every reply."""

    status: str
    data: RawResult | None = None
    error_type: str = ""
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = False  # VictoriaMetrics


class _Sample(Struct, gc=False):
    """One series of an instant query, as it is sent."""

    metric: dict[str, str] = {}
    value: tuple[float, str] | None = None
    histogram: Raw = Raw()


class _Samples(Struct, gc=False):
    """One series of a range query, as it is sent."""

    metric: dict[str, str] = {}
    values: list[tuple[float, str]] = []


_BODY = msgspec.json.Decoder(_Body)
_VECTOR = msgspec.json.Decoder(list[_Sample])
_SCALAR = msgspec.json.Decoder(tuple[float, str])
_MATRIX = msgspec.json.Decoder(list[_Samples])


def read_result(status: int, content: bytes, clean: CleanMessage) -> RawResult | Missing:
    try:
        body = _BODY.decode(content)
    except (ValueError, msgspec.DecodeError, RecursionError):
        body = None
    if status != 200 or (body and body.status == "error"):
        return _failure(status, body, clean)
    if body is None or body.status != "success" or body.data is None:
        return _NOT_PROMETHEUS
    warnings = [warning for warning in body.warnings or () if not _HARMLESS.match(warning)]
    if warnings or body.is_partial:
        return Missing(
            Reason.PARTIAL_DATA, clean(warnings[0]) if warnings else "the answer is marked partial"
        )
    return body.data


def _failure(status: int, body: _Body | None, clean: CleanMessage) -> Missing:
    if 300 <= status < 400:
        return Missing(Reason.QUERY_FAILED, f"HTTP {status}: redirects are not followed; use the final URL")
    if status in _STATUS_HINTS:
        return Missing(Reason.QUERY_FAILED, f"HTTP {status}: {_STATUS_HINTS[status]}")
    if status == 429:
        return LIMITED
    if status in (414, 431):
        return TOO_LONG
    failed = Overloaded if status == 503 else Missing
    if body is None or not body.error:
        return failed(Reason.QUERY_FAILED, f"HTTP {status}")
    preamble = _PREAMBLE.match(body.error)
    cause = clean(body.error[preamble.end() if preamble else 0 :])
    if body.error_type == "timeout":
        return Missing(Reason.QUERY_TIMEOUT, cause)
    if status in (400, 422):
        return Missing(Reason.QUERY_REJECTED, cause)
    return failed(Reason.QUERY_FAILED, f"HTTP {status}: {cause}")


def read_series(result: RawResult) -> Reply:
    try:
        if result.kind == "scalar":
            at, value = _SCALAR.decode(result.content)
            return InstantResult([Series({}, float(value))], at)
        if result.kind == "matrix":
            return Missing(
                Reason.INVALID_VALUE, "the result is a range; wrap it in last_over_time() or rate()"
            )
        if result.kind == "string":
            return Missing(Reason.INVALID_VALUE, "the result is a string, not a number")
        if result.kind != "vector":
            return _NOT_PROMETHEUS
        samples = _VECTOR.decode(result.content)
        series = [Series(sample.metric, float(sample.value[1])) for sample in samples if sample.value]
    except (ValueError, msgspec.DecodeError, RecursionError):
        return _NOT_PROMETHEUS
    if len(series) < len(samples):
        return _HISTOGRAM if any(len(sample.histogram) for sample in samples) else _NOT_PROMETHEUS
    return InstantResult(series, next((sample.value[0] for sample in samples if sample.value), 0.0))


def read_ranges(result: RawResult) -> tuple[RangeSeries, ...] | Missing:
    if result.kind != "matrix":
        return _NOT_PROMETHEUS
    try:
        return tuple(
            RangeSeries(samples.metric, tuple((moment, float(value)) for moment, value in samples.values))
            for samples in _MATRIX.decode(result.content)
        )
    except (ValueError, msgspec.DecodeError, RecursionError):
        return _NOT_PROMETHEUS
