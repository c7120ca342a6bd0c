"""The demo's live screen, fitted to the terminal each time it is drawn."""

import textwrap
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from autoscaler.cli.demo.scenario import ARRIVALS, COMPLETIONS, JOB, MAX_WORKERS, NARRATION, Act, Moment
from autoscaler.core.model.reasons import Reason
from autoscaler.sandbox.servers.programs import KUBERNETES_VERSION
from autoscaler.telemetry.status import DecisionStatus, TargetStatus
from autoscaler.text import printable

_BLOCKS = " ▁▂▃▄▅▆▇█"
_GUTTER = 17
_WIDEST = 130
_USUAL_SECONDS = 45.0
_QUEUE_TOP = ARRIVALS * 4 // 5
_ACT_COLOURS = {Act.DRAIN: "yellow", Act.CAP: "magenta", Act.DONE: "magenta"}
_REASON_COLOURS: dict[str, str] = {Reason.DRAINING: "yellow", Reason.REMAINING_COMPLETIONS: "magenta"}


@dataclass(frozen=True)
class Frame:
    """A moment, and what the controller says of the Job."""

    moment: Moment
    target: TargetStatus | None

    @property
    def reason(self) -> str:
        return self.target.reason if self.target else ""


class Screen:
    """The charts and the list of changes, as rich draws them."""

    def __init__(self) -> None:
        self._moments: list[Moment] = []
        self._changes: dict[float, tuple[float, DecisionStatus]] = {}

    def add(self, frame: Frame) -> None:
        self._moments.append(frame.moment)
        for decision in frame.target.decisions if frame.target else ():
            if decision.applied:
                self._changes.setdefault(decision.time, (frame.moment.seconds, decision))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = min(options.max_width, _WIDEST)
        # Two lines stay free, for the verdict and the prompt.
        for line in self._lines(width, options.size.height - 2):
            line.truncate(width, overflow="ellipsis")
            yield line

    def _lines(self, width: int, height: int) -> Iterator[Text]:
        now, span = self._moments[-1], width - _GUTTER
        queue_rows, worker_rows = (4, 6) if height >= 30 else (2, 4) if height >= 22 else (1, 2)
        yield _spread(
            Text.assemble(("batch-autoscaler", "bold cyan"), "  ", (f"job/{JOB}", "bold")),
            Text(f"real Kubernetes {KUBERNETES_VERSION}" + ", stand-in node" * (width >= 76), "dim"),
            width,
        )
        yield _spread(_acts(now.act), Text(f"{now.seconds:.0f}s", "dim"), width)
        yield from map(Text, [*textwrap.wrap(NARRATION[now.act], width), "", ""][:3])
        yield from self._chart("queue", lambda m: m.waiting, _QUEUE_TOP, queue_rows, span, "blue")
        yield from self._chart("parallelism", lambda m: m.job.parallelism, MAX_WORKERS, worker_rows, span)
        yield Text()
        yield _row("pods", len(now.pods), _pods(now.pods, span))
        progress = _bar(now.job.succeeded / COMPLETIONS, span - 6, "green")
        yield _row("completed", now.job.succeeded, progress + Text(f" of {COMPLETIONS}", "dim"))
        yield _row("interrupted", now.interrupted, Text(), "bold red" if now.interrupted else "bold green")
        yield Text()
        yield Text("Each change, and the controller's reason for it", "dim")
        rows = min(height - 11 - queue_rows - worker_rows, 10)
        changes = list(self._changes.values())[-rows:] if rows > 0 else []
        yield from (_change(*change) for change in changes)
        yield from (Text() for _ in range(rows - len(changes)))

    def _chart(
        self, label: str, value: Callable[[Moment], int], top: int, rows: int, span: int, colour: str = ""
    ) -> Iterator[Text]:
        moments, now = self._moments, self._moments[-1]
        step = max(now.seconds, _USUAL_SECONDS) / span
        times = [moment.seconds for moment in moments]
        count = min(int(now.seconds / step), span - 1)
        columns = [*(moments[bisect_left(times, index * step)] for index in range(count)), now]
        for row in reversed(range(rows)):
            line = Text()
            for moment in columns:
                eighths = -(-value(moment) * rows * 8 // top) - row * 8
                line.append(_BLOCKS[min(max(eighths, 0), 8)], colour or _ACT_COLOURS.get(moment.act, "green"))
            yield _row(label, value(now), line) if row == 0 else Text(" " * _GUTTER) + line


def _row(label: str, value: int, picture: Text, style: str = "bold") -> Text:
    return Text.assemble(f"{label:<12}", (f"{value:>3}", style), "  ", picture)


def _spread(left: Text, right: Text, width: int) -> Text:
    return Text.assemble(left, " " * max(width - len(left) - len(right), 1), right)


def _acts(current: Act) -> Text:
    acts = list(Act)
    past = acts[: acts.index(current)]
    active = "bold reverse " + ("green" if current is Act.DONE else _ACT_COLOURS.get(current, "green"))
    return Text(" ").join(
        Text(f" {act} ", active) if act is current else Text(f"{'✓' if act in past else ' '}{act} ", "dim")
        for act in acts
    )


def _bar(fraction: float, width: int, colour: str) -> Text:
    filled = round(fraction * width)
    return Text.assemble(("━" * filled, colour), ("─" * (width - filled), "dim"))


def _pods(pods: tuple[float | None, ...], span: int) -> Text:
    """A bar for each pod: how much of its item is done."""
    width = (span + 1) // MAX_WORKERS - 1
    return Text(" ").join(
        Text("·" * width, "dim") if done is None else _bar(done, width, "cyan") for done in pods
    )


def _change(seconds: float, decision: DecisionStatus) -> Text:
    return Text.assemble(
        (f"{seconds:3.0f}s ", "dim"),
        (f"{decision.size:2} → {decision.desired:<2} ", "bold"),
        (decision.reason, _REASON_COLOURS.get(decision.reason, "green")),
        (f"  {printable(decision.message)}", "dim"),
    )
