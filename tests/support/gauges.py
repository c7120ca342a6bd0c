"""Gauges that a test sets and the sandbox's Prometheus really scrapes."""

import asyncio
import re

from autoscaler.sandbox.servers.exporter import ExportedSample


class Gauges:
    """`gauges.set("depth", 40, queue="a")`, then `await gauges.visible()`.

    Prometheus adds `job="sandbox"` and `instance` unless they are given.
    """

    def __init__(self, sandbox):
        self._sandbox = sandbox
        self._samples = {}

    def __enter__(self):
        self._sandbox.exporter.add(self._collect)
        return self

    def __exit__(self, *_):
        self._sandbox.exporter.remove(self._collect)

    def set(self, name, value, /, **labels):
        for word in (name, *labels):  # One bad name would fail the whole scrape.
            if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_:]*", word):
                raise ValueError(f"{word!r} is not a valid metric or label name")
        sample = ExportedSample(name, {key: str(text) for key, text in labels.items()}, value)
        self._samples[sample.series] = sample

    def remove(self, name, /, **labels):
        """Remove every series of this name that has these labels."""
        wanted = {key: str(text) for key, text in labels.items()}
        self._samples = {
            series: sample
            for series, sample in self._samples.items()
            if not (sample.name == name and wanted.items() <= sample.labels.items())
        }

    async def visible(self):
        """Wait until queries show every change made so far."""
        await asyncio.to_thread(self.visible_sync)

    def visible_sync(self):
        self._sandbox.prometheus.wait_for_scrape()

    def _collect(self):
        return list(self._samples.copy().values())
