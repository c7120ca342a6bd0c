"""Child processes that cannot outlive their owner, with their folder and ports."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from autoscaler.sandbox.errors import SandboxError
from autoscaler.sandbox.servers import reaper

START_TIMEOUT = 120.0
LOG_TAIL_LINES = 15


class Processes:
    """Named servers in a process group of their own, which Ctrl-C at the terminal does not reach."""

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="batch-autoscaler-sandbox-"))
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._reservations: list[socket.socket] = []
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__, str(self.directory)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def reserve_port(self) -> int:
        """Return a loopback port that stays ours, also while its server is down.

        A Go server can listen on a port that is bound but not listening, and the kernel gives it to no other.
        """
        reservation = socket.socket()
        self._reservations.append(reservation)
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        return int(reservation.getsockname()[1])

    def start(self, program: Path, flags: Sequence[str]) -> None:
        """Start a server under the program's name, in place of any that runs under it."""
        self.kill(program.name)
        # The user's proxies, ETCD_* settings and cluster credentials must not reach the servers.
        environment = {"PATH": os.defpath, "HOME": str(self.directory), "ETCD_UNSUPPORTED_ARCH": "arm64"}
        with self.log(program.name).open("ab") as log:
            try:
                self._running[program.name] = subprocess.Popen(
                    [program, *flags],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self.directory,
                    env=environment,
                    process_group=self._reaper.pid,
                )
            except OSError as error:
                raise SandboxError(f"Cannot run {program}: {error.strerror}") from error

    def kill(self, name: str) -> None:
        if process := self._running.pop(name, None):
            process.kill()
            process.wait()

    def log(self, name: str) -> Path:
        return self.directory / f"{name}.log"

    def wait_until(self, name: str, ready: Callable[[], object]) -> None:
        """Wait for a server, failing at once if any server exits."""
        deadline = time.monotonic() + START_TIMEOUT
        while not ready():
            for other, process in list(self._running.items()):
                if process.poll() is not None:
                    raise self._failure(other, f"exited with status {process.returncode}")
            if time.monotonic() > deadline:
                raise self._failure(name, f"was not ready within {START_TIMEOUT:.0f} s")
            time.sleep(0.05)

    def close(self) -> None:
        try:
            for name in reversed(list(self._running)):
                self.kill(name)
            shutil.rmtree(self.directory, ignore_errors=True)
        finally:
            for reservation in self._reservations:
                reservation.close()
            self._reaper.communicate()

    def _failure(self, name: str, what: str) -> SandboxError:
        tail = self.log(name).read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]
        return SandboxError("\n  ".join([f"{name} {what}. The end of its log:", *tail]))
