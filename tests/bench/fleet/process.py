"""The controller as a process of its own, measured from /proc while its metrics are scraped."""

import asyncio
import itertools
import sys
import time
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.bench.fleet.servers import meanwhile
from tests.support.controller import Subprocess
from tests.support.waiting import eventually

SCRAPE_INTERVAL = 15


class Usage(NamedTuple):
    seconds: float
    cores: float
    mib: float
    peak_mib: float
    served: Counter

    def __str__(self):
        return f"{self.cores:.3f} cores, {self.mib:.0f} MiB (peak {self.peak_mib:.0f})"


class Measured:
    def __init__(self, servers, controller, started_at):
        self.controller = controller
        self.first_pass = None
        self.series = 0
        self._servers = servers
        self._started_at = started_at
        self._proc = Path(f"/proc/{controller.process.pid}")

    def cpu_seconds(self):
        """User and system time, of every thread."""
        return sum(int(path.read_text().split()[0]) for path in self._proc.glob("task/*/schedstat")) / 1e9

    def mib(self, field="VmRSS"):
        status = dict(line.split(":", 1) for line in (self._proc / "status").read_text().splitlines())
        return int(status[field].split()[0]) / 1024

    def connections(self):
        """Those to the API server that are open now."""
        sockets = {path.readlink().name for path in self._proc.glob("fd/*")}
        port = f":{urlsplit(self._servers.sandbox.api_url).port:04X}"
        rows = map(str.split, (self._proc / "net/tcp").read_text().splitlines()[1:])
        return sum(row[2].endswith(port) and f"socket:[{row[9]}]" in sockets for row in rows)

    async def scrape(self):
        """Return the number of targets that have been decided on."""
        async with self._servers.http.get(f"{self.controller.url}/metrics", raise_for_status=True) as reply:
            text = await reply.read()
        self.series = text.count(b"\nbatch_autoscaler_")
        return text.count(b"\nbatch_autoscaler_desired_workers{")

    async def keep_scraping(self):
        for due in itertools.count(time.monotonic() + SCRAPE_INTERVAL, SCRAPE_INTERVAL):
            await asyncio.sleep(due - time.monotonic())
            await self.scrape()

    async def decided_on(self, names):
        """Wait until /metrics shows a decision for just these. The first pass is from the process's start."""

        async def last_is_decided():  # Far cheaper to ask than /metrics.
            url = f"{self.controller.url}/status"
            async with self._servers.http.get(url, params={"name": names[-1]}) as reply:
                return any(each["desired"] is not None for each in (await reply.json())["targets"])

        if names:
            await eventually(last_is_decided, timeout=240, interval=0.25)
        await eventually(self.scrape, equals=len(names), timeout=45, interval=0.5)
        if self.first_pass is None:
            self.first_pass = time.monotonic() - self._started_at
            print(f"its first pass took {self.cpu_seconds():.1f} s of CPU", file=sys.stderr)

    async def usage_over(self, seconds):
        before = await self._servers.served()
        began, cpu = time.monotonic(), self.cpu_seconds()
        await asyncio.sleep(seconds)
        cores = (self.cpu_seconds() - cpu) / (time.monotonic() - began)
        return Usage(seconds, cores, self.mib(), self.mib("VmHWM"), await self._servers.served() - before)


@asynccontextmanager
async def running_controller(servers, *flags, env=None):
    sandbox, started_at = servers.sandbox, time.monotonic()
    connections = ("--kubeconfig", sandbox.kubeconfig, "--prometheus-url", sandbox.prometheus_url)
    controller = Subprocess((*connections, "--metrics-bind-address", "127.0.0.1:0", *flags), env)
    try:
        measured = Measured(servers, await controller.started(), started_at)
        print(f"{time.strftime('%X')} the controller is process {controller.process.pid}", file=sys.stderr)
        async with meanwhile(measured.keep_scraping()):
            yield measured
    finally:
        await controller.stop()
        problems = Counter(
            f"{entry['event']}: {entry.get('reason') or entry.get('error') or entry.get('exception')}"
            for entry in controller.logs()
            if entry["level"] != "info"
        )
        for problem, count in problems.most_common(5):
            print(f"the controller logged {count} of {problem}", file=sys.stderr)
