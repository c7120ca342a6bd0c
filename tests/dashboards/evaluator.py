"""A real Prometheus that holds a made-up history. conda-forge has no promtool, so the server stands in."""

import json
import math
import struct
from contextlib import contextmanager
from pathlib import Path

import httpx
import yaml

from autoscaler.sandbox.servers.processes import Processes
from autoscaler.sandbox.servers.programs import PROMETHEUS, install

RULE_FILE = Path(__file__).parents[2] / "deploy" / "alerts.yaml"
RULES = {
    rule["alert"]: rule
    for group in yaml.safe_load(RULE_FILE.read_text())["groups"]
    for rule in group["rules"]
}

# What Prometheus stores when a scrape no longer has a series.
_STALE = struct.pack("<Q", 0x7FF0000000000002)


class Api:
    def __init__(self, url):
        self.url = url

    def get(self, path, **params):
        reply = httpx.get(
            f"{self.url}/api/v1/{path}", params=params, trust_env=False, timeout=60, verify=False
        )
        assert reply.is_success, f"{params}: {reply.text}"
        return reply.json()["data"]

    def at(self, query, time):
        """Pairs of labels and a value."""
        result = self.get("query", query=query, time=time)["result"]
        return [(each["metric"], float(each["value"][1])) for each in result]

    def over(self, query, start, end, step):
        """Pairs of labels and values by time. NaN is left out, as it draws nothing."""
        result = self.get("query_range", query=query, start=start, end=end, step=step)["result"]
        return [
            (each["metric"], {at: float(v) for at, v in each["values"] if not math.isnan(float(v))})
            for each in result
        ]


@contextmanager
def evaluator(history):
    """`history` is pairs of labels and values by time. None ends a series, as a scrape without it does."""
    processes = Processes()
    try:
        config = processes.directory / "prometheus.yml"
        config.write_text(
            json.dumps({"global": {"evaluation_interval": "1s"}, "rule_files": [str(RULE_FILE)]})
        )
        address = f"127.0.0.1:{processes.reserve_port()}"
        flags = [
            f"--config.file={config}",
            f"--web.listen-address={address}",
            "--web.enable-remote-write-receiver",
            # A sample may be half a block older than the newest.
            "--storage.tsdb.min-block-duration=10d",
            "--storage.tsdb.max-block-duration=10d",
        ]
        processes.start(install(PROMETHEUS) / "prometheus", flags)
        with httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=60) as http:
            processes.wait_until("prometheus", lambda: _is_ready(http))
            reply = http.post("/api/v1/write", content=_snappy(_write_request(history)))
            assert reply.is_success, reply.text
        yield Api(f"http://{address}")
    finally:
        processes.close()


def _is_ready(http):
    try:
        return http.get("/-/ready").is_success
    except httpx.TransportError:
        return False


def _write_request(history):
    """Remote write's protobuf, which is too small to be worth two compiled dependencies."""
    return b"".join(_field(1, _series(labels, values)) for labels, values in history)


def _series(labels, values):
    parts = [_field(1, _field(1, k.encode()) + _field(2, v.encode())) for k, v in sorted(labels.items())]
    for at, value in values.items():
        number = _STALE if value is None else struct.pack("<d", value)
        parts.append(_field(2, b"\x09" + number + b"\x10" + _varint(round(at * 1000))))
    return b"".join(parts)


def _field(number, data):
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _snappy(data):
    """One uncompressed literal."""
    return _varint(len(data)) + b"\xfc" + struct.pack("<I", len(data) - 1) + data
