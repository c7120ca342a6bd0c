"""Runs the real controller beside the demo's scenario."""

import asyncio
import shlex
import shutil
import signal
import sys
import time
from contextlib import aclosing
from pathlib import Path

from autoscaler.cli.demo.cluster import DemoCluster
from autoscaler.cli.demo.playground import MANAGED_JOB, MANUAL_JOB, Playground
from autoscaler.cli.demo.scenario import JOB, Moment, Scenario
from autoscaler.cli.demo.screen import Frame
from autoscaler.cli.demo.stream import NARRATION, TEMPLATE, Stream, StreamState
from autoscaler.cli.demo.view import PlainView, StreamLines
from autoscaler.cli.history import moments
from autoscaler.cli.history.store import Scope, open_store
from autoscaler.cli.report.compose import advised_report, report_text
from autoscaler.cli.text import print_lines, terminal_width
from autoscaler.controller.process.controller import Controller, StartError
from autoscaler.controller.runtime.settings import ControllerSettings
from autoscaler.sandbox import Node, Sandbox, SandboxError
from autoscaler.telemetry.logs import LogFormat, LogLevel, make_log
from autoscaler.telemetry.status import TargetStatus, target_status

_CONTROLLER_PATIENCE = 90.0
_LAST_SCRAPE = 1.0


async def perform(sandbox: Sandbox, node: Node, view: PlainView, *, keep: bool) -> int:
    """Returns the exit status."""
    settings = ControllerSettings(
        kubeconfig=sandbox.kubeconfig,
        prometheus_url=sandbox.prometheus_url,
        host="127.0.0.1",
        port=0,
        leader_elect=True,  # `status` finds it by its Lease.
    )
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)

    with sandbox.processes.log("batch-autoscaler").open("w") as log:
        controller = Controller(settings, make_log(LogLevel.INFO, LogFormat.TEXT, log))
        async with aclosing(DemoCluster(sandbox)) as cluster:
            show = _Show(sandbox, node, cluster, controller, view)
            running = asyncio.create_task(controller.run())
            playing = asyncio.create_task(show.play(keep=keep))
            signalled = asyncio.create_task(signals.get())
            tasks = (running, playing, signalled)
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            controller.stop()
            playing.cancel()
            signalled.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
    if signalled in done:
        return 0 if show.over else 128 + signalled.result()
    try:
        done.pop().result()
    except StartError as error:
        raise SandboxError(f"the controller did not start: {error}") from None
    return 0


class _Show:
    """The two stories, their report and then the playground, shown in a view."""

    def __init__(
        self, sandbox: Sandbox, node: Node, cluster: DemoCluster, controller: Controller, view: PlainView
    ) -> None:
        self._sandbox = sandbox
        self._node = node
        self._cluster = cluster
        self._controller = controller
        self._view = view
        self.over = False

    async def play(self, *, keep: bool) -> None:
        self._view.progress("Starting the controller, and creating a Job and its policy")
        await self._controller.started.wait()
        address = f"127.0.0.1:{self._controller.port}"
        await asyncio.to_thread(self._sandbox.prometheus.add_target, "batch-autoscaler", address)
        scenario = Scenario(self._cluster, self._node)
        await asyncio.to_thread(self._sandbox.prometheus.wait_for_scrape)
        await scenario.prepare()
        await self._until_decided(JOB)
        began = time.time()
        try:
            await scenario.play(self._draw)
        except SandboxError as error:
            target = self._target(JOB)
            reason = f". The controller says {target.reason}: {target.message}" if target else ""
            raise SandboxError(f"{error}{reason}") from None
        ledger = self._node.ledger
        self._view.conclude(
            f"Job complete: {len(ledger.finished)} items finished. "
            f"Interrupted items: {len(ledger.disturbed)}",
            lossless=not ledger.disturbed,
        )
        await self._stream()
        await self._report(began)
        self.over = True
        if keep:
            playground = Playground(self._cluster, self._node)
            await playground.prepare()
            await self._until_decided(MANAGED_JOB)
            print(self._invitation(), flush=True)
            await playground.play()

    async def _stream(self) -> None:
        stream, lines = Stream(self._cluster, self._node), StreamLines()
        print(f"\n{NARRATION}", flush=True)
        await asyncio.to_thread(self._sandbox.prometheus.wait_for_scrape)
        await stream.prepare()
        await self._until_decided(TEMPLATE)

        def draw(seconds: float, state: StreamState) -> None:
            target = self._target(TEMPLATE)
            lines.draw(seconds, state, target.reason if target else "")

        await stream.play(draw)
        state, interrupted = stream.state, sum(item.queue == TEMPLATE for item in self._node.ledger.disturbed)
        verdict = f"Stream: {state.launched} Jobs for {state.done} items. Interrupted items: {interrupted}"
        self._view.conclude(verdict, lossless=not interrupted)

    async def _report(self, began: float) -> None:
        await asyncio.sleep(_LAST_SCRAPE)
        async with open_store(self._sandbox.prometheus_url, None, None) as store:
            report = await advised_report(store, Scope(), began, time.time())
            lines = await report_text(store, report, moments.Moment(began), terminal_width())
        print_lines(["", "Report: `batch-autoscaler report` reads this back from Prometheus.", *lines])

    def _draw(self, moment: Moment) -> None:
        self._view.draw(Frame(moment, self._target(JOB)))

    def _target(self, name: str) -> TargetStatus | None:
        reports = (report for report in self._controller.targets() if report.name == name)
        return next((target_status(report, with_decisions=True) for report in reports), None)

    async def _until_decided(self, name: str) -> None:
        deadline = time.monotonic() + _CONTROLLER_PATIENCE
        while (target := self._target(name)) is None or target.queue is None:
            if time.monotonic() > deadline:
                why = target.message if target else self._controller.why_not_ready() or "it is not leading"
                raise SandboxError(f"the controller has not read the queue of {name}: {why}")
            await asyncio.sleep(0.1)

    def _invitation(self) -> str:
        program, url = _program(), f"http://127.0.0.1:{self._controller.port}"
        kubeconfig = f"--kubeconfig {shlex.quote(str(self._sandbox.kubeconfig))}"
        return f"""
The cluster stays up until Ctrl-C. A policy scales job/{MANAGED_JOB}, whose items
come in waves; job/{MANUAL_JOB} has no policy. In another terminal, try:

  {program} status {kubeconfig}
  {program} explain job/{MANAGED_JOB} --url {url}
  {program} report job/{MANAGED_JOB} --since 2m --prometheus-url {self._sandbox.prometheus_url}
  {program} scale job/{MANUAL_JOB} --replicas 5 --timeout 1m {kubeconfig}

Scale it down again: with --timeout it drains, and without, it is refused.
kubectl takes the same --kubeconfig.
Metrics:     {url}/metrics
Prometheus:  {self._sandbox.prometheus_url}
Log:         {self._sandbox.processes.log("batch-autoscaler")}"""


def _program() -> str:
    """How to run this installation from another terminal, which may lack its environment."""
    script = Path(sys.executable).with_name("batch-autoscaler")
    if script.exists():
        return shlex.quote(str(script))
    return script.name if shutil.which(script.name) else f"{shlex.quote(sys.executable)} -m autoscaler"
