"""Kills the sandbox's servers and removes its folder once standard input closes.

Runs as a script, at the head of the servers' process group. The kernel closes the pipe however its owner
dies, so this works after SIGKILL too.
"""

import os
import shutil
import signal
import sys
import time
from pathlib import Path


def main(directory: Path) -> None:
    for ignored in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ignored, signal.SIG_IGN)
    sys.stdin.buffer.read()
    group = os.getpid()
    if os.fork():
        os.wait()
        return
    os.setsid()  # Step out of the group, to outlive it.
    os.killpg(group, signal.SIGKILL)
    for _ in range(20):  # A dying server may still write a file.
        shutil.rmtree(directory, ignore_errors=True)
        if not directory.exists():
            return
        time.sleep(0.1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
