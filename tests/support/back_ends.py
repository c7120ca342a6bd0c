"""A real Prometheus or VictoriaMetrics, at its default settings, that a test gives a history."""

import itertools
import struct
import time
from contextlib import contextmanager, suppress

import httpx

from autoscaler.sandbox import install
from autoscaler.sandbox.servers.processes import Processes
from autoscaler.sandbox.servers.programs import PROMETHEUS
from tests.support.debian import debian_program

ENDED = object()  # In place of a value: the marker that a scrape writes for a series that is gone.
_STALE_NAN = struct.pack("<Q", 0x7FF0000000000002)
_VICTORIA = "victoria-metrics"


class BackEnd:
    """`delay` is how far in the past it evaluates a query."""

    def __init__(self, processes, name, url, delay):
        self.name, self.url, self.delay = name, url, delay
        self._processes = processes
        self._writes = itertools.count()

    def write(self, *series):
        """Each is a name, labels, and values by their age in seconds. Returns once queries see them."""
        now, mark = time.time(), f"written_{next(self._writes)}"
        message = b"".join(_series(*each, now) for each in (*series, (mark, {}, {self.delay + 1: 1})))
        headers = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
        with httpx.Client(base_url=self.url, trust_env=False, timeout=60) as http:
            http.post("/api/v1/write", content=_snappy(message), headers=headers).raise_for_status()

            def visible():
                if self.name == _VICTORIA:
                    http.get("/internal/force_flush")
                # A new text each time: an empty match would be cached.
                query = f'{mark}{{attempt!="{time.time()}"}}'
                return http.get("/api/v1/query", params={"query": query}).json()["data"]["result"]

            self._processes.wait_until(self.name, visible)

    def set(self, name, values):
        """Current gauges, from pairs of labels and a value."""
        self.write(*((name, labels, {self.delay + 1: value}) for labels, value in values))


@contextmanager
def back_end(name):
    processes = Processes()
    try:
        address = f"127.0.0.1:{processes.reserve_port()}"
        if name == _VICTORIA:
            program, ready, delay, flags = (
                debian_program(_VICTORIA),
                "health",
                30,
                [f"-httpListenAddr={address}"],
            )
        else:
            (processes.directory / "prometheus.yml").touch()
            program, ready, delay = install(PROMETHEUS) / name, "-/ready", 0
            flags = [f"--web.listen-address={address}", "--web.enable-remote-write-receiver"]
        processes.start(program, flags)

        def is_ready():
            with suppress(httpx.TransportError):
                return httpx.get(f"http://{address}/{ready}", trust_env=False).is_success

        processes.wait_until(name, is_ready)
        yield BackEnd(processes, name, f"http://{address}", delay)
    finally:
        processes.close()


def _series(name, labels, values, now):
    """A TimeSeries of the remote-write protocol."""
    pairs = sorted({"__name__": name, **labels}.items())
    parts = [_field(1, _field(1, key.encode()) + _field(2, str(text).encode())) for key, text in pairs]
    for age, value in sorted(values.items(), key=lambda sample: -sample[0]):
        number = _STALE_NAN if value is ENDED else struct.pack("<d", value)
        parts.append(_field(2, b"\x09" + number + b"\x10" + _varint(int((now - age) * 1000))))
    return _field(1, b"".join(parts))


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _snappy(content):
    """One literal, with no compression."""
    return _varint(len(content)) + b"\xfc" + struct.pack("<I", len(content) - 1) + content
