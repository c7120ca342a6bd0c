import io
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import aclosing, contextmanager, suppress
from pathlib import Path

import pytest
from rich.console import Console

from autoscaler.cli.demo.cluster import DemoCluster, JobState
from autoscaler.cli.demo.scenario import Act, Moment, Scenario
from autoscaler.cli.demo.screen import Frame, Screen
from autoscaler.sandbox import SandboxError
from tests.support import eventually_sync
from tests.support.command_line import invoke


@contextmanager
def demo(folder, *flags, **options):
    environment = {**os.environ, "TMPDIR": str(folder), "TERM": "xterm", "PYTHONUTF8": "1"}
    environment |= {"COLUMNS": "80", "LINES": "24"}
    command = [sys.executable, "-m", "autoscaler", "demo", *flags]
    # If the tests run as a shell's background job, they and their children start with SIGINT ignored.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, env=environment, text=True, stderr=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def servers_in(folder):
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [entry.parent.name] * (os.fsencode(folder) in entry.read_bytes())
    return found


def assert_nothing_is_left(folder):
    eventually_sync(lambda: servers_in(folder), equals=[])
    assert not list(folder.iterdir())


def readings(text, act):
    section = text.partition(f"\n{act}: ")[2].partition("\n\n")[0]
    rows = re.findall(r"queue +(\d+) +parallelism +(\d+) .* (\w+)$", section, re.MULTILINE)
    return [(int(queue), int(parallelism), reason) for queue, parallelism, reason in rows]


@pytest.mark.timeout(420)
def test_piped_it_tells_the_whole_story_and_keep_prints_commands_that_work(tmp_path):
    with demo(tmp_path, "--keep", stdout=subprocess.PIPE) as process:
        text = ""
        while "\nLog:" not in text:
            line = process.stdout.readline()
            assert line, text + process.stderr.read()
            text += line
        print(text)

        assert text.isascii()
        assert "\x1b" not in text
        growth, drain = readings(text, Act.GROW), readings(text, Act.DRAIN)
        assert growth[-1][0] > growth[0][0]
        assert (growth[0][1], growth[-1][1]) == (0, 12)
        assert "Draining" in [reason for *_, reason in drain]
        assert 4 <= drain[-1][1] < 12
        assert "RemainingCompletions" in [reason for *_, reason in readings(text, Act.CAP)]
        verdict = re.search(r"Job complete: (\d+) items finished. Interrupted items: (\d+)\n", text)
        assert int(verdict[1]) >= 72
        assert int(verdict[2]) == 0

        pods = "".join(re.findall(r" pods (\d) #* +launched", text))
        assert re.fullmatch(r"0+[1-5]+0+[1-3]+0+", pods)
        assert "Stream: 8 Jobs for 8 items. Interrupted items: 0\n" in text

        report = text.partition("\nReport: ")[2]
        hours = float(re.search(r"job/thumbnails +([\d.]+) ", report)[1])
        assert 72 * 3 < hours * 3600 < 72 * 15
        assert "at max for" in report
        assert "stalled" not in report
        assert float(re.search(r"job/thumbnails +[\d.]+ +- +([\d.]+)%", report)[1]) < 5  # Idle.

        commands = re.findall(r"^  \S.* ((?:status|explain|scale) .*)$", text, re.MULTILINE)
        for command, said in zip(commands, ["job/encode", "> goal", "has 5 ready"], strict=True):
            outcome = invoke(*shlex.split(command))
            assert (outcome.code, outcome.err) == (0, "")
            assert said in outcome.out

        assert len(servers_in(tmp_path)) >= 4
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (0, "")
    assert_nothing_is_left(tmp_path)


def test_in_a_terminal_it_is_live_and_sigterm_restores_the_cursor(tmp_path):
    ours, theirs = os.openpty()
    with demo(tmp_path, stdout=theirs) as process, os.fdopen(ours, "rb", buffering=0) as terminal:
        os.close(theirs)
        seen = b""
        while b"ItemsPerWorker" not in seen:
            seen += terminal.read(65536)
        process.terminate()
        with suppress(OSError):  # How a terminal says that its last writer has gone.
            while chunk := terminal.read(65536):
                seen += chunk
        assert (process.wait(60), process.stderr.read()) == (143, "")
    assert "──────".encode() in seen
    assert seen.rfind(b"\x1b[?25h") > seen.rfind(b"\x1b[?25l") >= 0
    assert_nothing_is_left(tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_booting_leaves_nothing(tmp_path, number):
    with demo(tmp_path, stdout=subprocess.DEVNULL) as process:
        eventually_sync(lambda: len(servers_in(tmp_path)) >= 4, timeout=120)
        process.send_signal(number)
        assert process.wait(60) == 128 + number
        assert "Traceback" not in process.stderr.read()
    assert_nothing_is_left(tmp_path)


@pytest.mark.parametrize(
    ("setup", "said"),
    [
        ("sys.modules['rattler'] = None", "batch-autoscaler[demo]"),
        ("sys.platform = 'darwin'", "only on Linux"),
    ],
)
def test_where_it_cannot_run_it_says_why(tmp_path, setup, said):
    script = f"import sys, autoscaler.cli.demo.run; {setup}; autoscaler.cli.main()"
    environment = {**os.environ, "BATCH_AUTOSCALER_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script, "demo"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert said in line


async def test_a_job_that_nothing_scales_ends_the_story_with_a_reason(sandbox, namespace, node):
    async with aclosing(DemoCluster(sandbox, namespace)) as cluster:
        scenario = Scenario(cluster, node, patience=0.5)
        await scenario.prepare()
        with pytest.raises(SandboxError, match=r"did not complete.* 0 of 72 .*parallelism 0"):
            await scenario.play(lambda _: None)


@pytest.mark.parametrize(("width", "height"), [(60, 18), (80, 24), (120, 30), (200, 60)])
@pytest.mark.parametrize("act", Act)
def test_the_screen_fits_the_terminal_however_long_it_runs(width, height, act):
    screen = Screen()
    for seconds in range(0, 300, 7):
        job = JobState(12, 30, complete=False, failure=None)
        screen.add(Frame(Moment(seconds, act, job, 120, (0.5,) * 11 + (None,), 0), None))
    console = Console(file=io.StringIO(), width=width, height=height)
    console.print(screen)
    text = console.file.getvalue()
    assert len(text.splitlines()) <= height - 2
    assert "…" not in text
    assert "interrupted   0" in text
