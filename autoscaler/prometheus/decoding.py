"""The bodies of Prometheus's HTTP API."""

from collections.abc import Callable, Mapping

import msgspec
from msgspec import Raw, Struct

from autoscaler.core.model.readings import Answer, Missing, Series
from autoscaler.core.model.reasons import Reason

_NOT_PROMETHEUS = Missing(
    Reason.QUERY_FAILED, "the answer is not a Prometheus result; check the source's URL"
)
_HISTOGRAM = Missing(Reason.INVALID_VALUE, "the result is a native histogram; use histogram_count()")
_STATUS_HINTS = {
    401: "check the source's credentials",
    403: "check the source's credentials",
    404: "check the source's URL and path prefix",
    429: "the server is limiting requests",
}

# Makes a server's words fit to show: one short line without secrets.
Clean = Callable[[str], str]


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


def read_result(status: int, content: bytes, clean: Clean) -> RawResult | Missing:
    try:
        body = _BODY.decode(content)
    except (ValueError, msgspec.DecodeError, RecursionError):
        body = None
    if status != 200 or (body and body.status == "error"):
        return _failure(status, body, clean)
    if body is None or body.status != "success" or body.data is None:
        return _NOT_PROMETHEUS
    # Some releases list remarks on style, such as a counter's name, among the warnings.
    warnings = [warning for warning in body.warnings or () if not warning.startswith("PromQL info")]
    if warnings or body.is_partial:
        return Missing(
            Reason.PARTIAL_DATA, clean(warnings[0]) if warnings else "the answer is marked partial"
        )
    return body.data


def _failure(status: int, body: _Body | None, clean: Clean) -> Missing:
    if 300 <= status < 400:
        return Missing(Reason.QUERY_FAILED, f"HTTP {status}: redirects are not followed; use the final URL")
    if status in _STATUS_HINTS:
        return Missing(Reason.QUERY_FAILED, f"HTTP {status}: {_STATUS_HINTS[status]}")
    if body is None or not body.error:
        return Missing(Reason.QUERY_FAILED, f"HTTP {status}")
    if body.error_type == "timeout":
        return Missing(Reason.QUERY_TIMEOUT, clean(body.error))
    if status in (400, 422):
        return Missing(Reason.QUERY_REJECTED, clean(body.error))
    return Missing(Reason.QUERY_FAILED, f"HTTP {status}: {clean(body.error)}")


def read_series(result: RawResult) -> Answer:
    try:
        if result.kind == "scalar":
            return (Series({}, float(_SCALAR.decode(result.content)[1])),)
        if result.kind == "matrix":
            return Missing(
                Reason.INVALID_VALUE, "the result is a range; wrap it in last_over_time() or rate()"
            )
        if result.kind == "string":
            return Missing(Reason.INVALID_VALUE, "the result is a string, not a number")
        if result.kind != "vector":
            return _NOT_PROMETHEUS
        samples = _VECTOR.decode(result.content)
        series = tuple([Series(sample.metric, float(sample.value[1])) for sample in samples if sample.value])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return _NOT_PROMETHEUS
    if len(series) < len(samples):
        return _HISTOGRAM if any(len(sample.histogram) for sample in samples) else _NOT_PROMETHEUS
    return series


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
