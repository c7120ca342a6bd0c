"""How the demo is shown: live in a terminal, and as plain lines elsewhere."""

import sys
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from autoscaler.cli.demo.scenario import COMPLETIONS, NARRATION, Act
from autoscaler.cli.demo.screen import Frame, Screen
from autoscaler.cli.demo.stream import StreamState
from autoscaler.core.model.reasons import Reason
from autoscaler.text import printable

_QUIET_SECONDS = 3.0
_SMALLEST_SCREEN = (60, 18)


class PlainView:
    """A view of plain lines: one for each change, and one every few seconds without."""

    def __init__(self) -> None:
        self._act: Act | None = None
        self._last: tuple[int, str] | None = None
        self._printed_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def progress(self, message: str) -> None:
        print(message, flush=True)

    def draw(self, frame: Frame) -> None:
        moment, job = frame.moment, frame.moment.job
        if moment.act is not self._act:
            self._act, self._last = moment.act, None
            print(f"\n{moment.act}: {NARRATION[moment.act]}")
        state = (job.parallelism, frame.reason)
        if state != self._last or moment.seconds - self._printed_at > _QUIET_SECONDS:
            self._last, self._printed_at = state, moment.seconds
            print(
                f"{moment.seconds:4.0f}s  queue {moment.waiting:3}  parallelism {job.parallelism:2}  "
                f"pods {len(moment.pods):2}  done {job.succeeded:2}/{COMPLETIONS}  {printable(frame.reason)}",
                flush=True,
            )

    def conclude(self, verdict: str, *, lossless: bool) -> None:
        print(f"\n{verdict}", flush=True)


class StreamLines:
    """The stream's story, in any view: a line for each change."""

    def __init__(self) -> None:
        self._last: tuple[StreamState, bool] | None = None

    def draw(self, seconds: float, state: StreamState, reason: str) -> None:
        if (shown := (state, reason == Reason.QUEUE_EMPTY)) != self._last:
            self._last = shown
            print(
                f"{seconds:4.0f}s  queue {state.waiting}  pods {state.pods} {'#' * state.pods:<5}  "
                f"launched {state.launched}  done {state.done}  {printable(reason)}",
                flush=True,
            )


class LiveView(PlainView):
    """A view that redraws the screen in place."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._screen = Screen()
        self._spinner = Live(console=console, transient=True)
        self._live = Live(self._screen, console=console, auto_refresh=False)

    def __exit__(self, *_: object) -> None:
        self._spinner.stop()
        self._live.stop()

    def progress(self, message: str) -> None:
        if message.startswith("Starting"):
            self._spinner.update(Spinner("dots", Text(message)))
            self._spinner.start()
        else:  # A download draws its own bars.
            self._console.print(Text(message))

    def draw(self, frame: Frame) -> None:
        self._screen.add(frame)
        self._spinner.stop()
        self._live.start()
        self._live.refresh()

    def conclude(self, verdict: str, *, lossless: bool) -> None:
        self._live.stop()
        self._console.print(Text(verdict, "bold green" if lossless else "bold red"))


def choose_view() -> PlainView:
    console = Console()
    fits = console.width >= _SMALLEST_SCREEN[0] and console.height >= _SMALLEST_SCREEN[1]
    capable = sys.stdout.isatty() and console.is_interactive and console.encoding.startswith("utf")
    return LiveView(console) if capable and fits else PlainView()
