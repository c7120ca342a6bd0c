"""The recipes' `work.py`, inside their pods. It logs each start and end beside itself."""

import socket
import time
from pathlib import Path

_FOLDER = Path(__file__).parent


def handle(item):
    """An item is a name, then its seconds, `held` (until a file of its name exists) or `fails-once`."""
    name, kind = item.split()
    _log("started", name)
    mark = _FOLDER / name
    if kind == "held":
        while not mark.exists():
            time.sleep(0.1)
    elif kind != "fails-once":
        time.sleep(float(kind))
    elif not mark.exists():
        mark.touch()
        raise RuntimeError(item)
    _log("finished", name)


def _log(step, name):
    with (_FOLDER / step).open("a") as log:
        log.write(f"{name} {socket.gethostname()}\n")
