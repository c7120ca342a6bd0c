"""One /metrics endpoint for everything that the sandbox makes up.

Prometheus takes up to 10 s to notice a new target, so sources come and go behind a target that stays.
"""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from prometheus_client.utils import floatToGoString

SETTLED_SCRAPE = "sandbox_settled_scrape"


class ExportedSample(NamedTuple):
    """The current value of one series."""

    name: str
    labels: Mapping[str, str]
    value: float
    durable: bool = True
    """Outlasts a scrape that times out on a busy machine, but takes one more scrape to vanish."""

    @property
    def series(self) -> str:
        escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
        labels = ",".join(f'{key}="{text.translate(escapes)}"' for key, text in sorted(self.labels.items()))
        return f"{self.name}{{{labels}}}"


Source = Callable[[], Iterable[ExportedSample]]


class Exporter:
    """A /metrics server for the samples of its sources, which it calls from a thread of its own.

    A scrape may last no longer than the scrape interval, and one that fails ends every series without a
    timestamp. So durable samples carry one. To end such a series, it is served once without, then left out.
    """

    def __init__(self) -> None:
        self.scrapes = 0
        self._settled = 0
        self._sources: list[Source] = []
        self._durable: dict[str, str] = {}
        self._lock = threading.Lock()
        exporter = self

        class Handler(BaseHTTPRequestHandler):
            """One connection from Prometheus."""

            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True
            # Prometheus hangs up on a failed scrape, so a further request confirms the one before it.
            ending: frozenset[str] = frozenset()

            def handle(self) -> None:
                with suppress(ConnectionError):
                    super().handle()

            def do_GET(self) -> None:
                body, self.ending = exporter._render(ended=self.ending)
                self.send_response(200)
                self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: Any) -> None:
                """Keep quiet."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def add(self, source: Source) -> None:
        with self._lock:
            self._sources.append(source)

    def remove(self, source: Source) -> None:
        with self._lock:
            self._sources.remove(source)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _render(self, ended: frozenset[str]) -> tuple[bytes, frozenset[str]]:
        with self._lock:
            self.scrapes += 1
            # A little early, to stay before the time that Prometheus gives to its next scrape.
            timestamp = int(time.time() * 1000) - 5
            for series in ended:
                self._durable.pop(series, None)
            ending = set(self._durable)
            lines = []
            for source in self._sources:
                for sample in source():
                    series, value = sample.series, floatToGoString(sample.value)  # type: ignore[no-untyped-call]
                    if sample.durable:
                        self._durable[series] = value
                        ending.discard(series)
                    lines.append(f"{series} {value} {timestamp}" if sample.durable else f"{series} {value}")
            lines += [f"{series} {self._durable[series]}" for series in ending]
            # A series that has just ended is marked stale by this scrape, even if it is back already.
            if not ending and not ended:
                self._settled = self.scrapes
            lines.append(f"{SETTLED_SCRAPE} {self._settled} {timestamp}\n")
            return "\n".join(lines).encode(), frozenset(ending)
