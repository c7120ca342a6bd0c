"""One real `batch-autoscaler run --leader-elect`, behind its own proxy to tell its requests apart.

Run as a module, this is the command with other timings, for which it has no flags.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.support import eventually
from tests.support.controller import Observed


class Replica(Observed):
    def __init__(self, proxy, flags, timings):
        self.proxy = proxy
        self.expected_up = False
        self._log = tempfile.NamedTemporaryFile(suffix=".log")  # noqa: SIM115 - `close` closes it.
        module = ["tests.faults.replica", json.dumps(timings)] if timings else ["autoscaler"]
        command = [sys.executable, "-m", *module, "run", "--leader-elect", *map(str, flags)]
        self.process = subprocess.Popen(command, stderr=self._log, cwd=Path(__file__).parents[2])

    def log_text(self):
        return Path(self._log.name).read_text()

    async def ready(self):
        await eventually(lambda: self.logs("started") or self.process.poll() is not None, timeout=90)
        assert self.process.poll() is None, self.log_text()
        self.port = self.logs("started")[0]["port"]

        async def is_ready():
            return (await self.get("/readyz")).is_success

        await eventually(is_ready, timeout=60)
        self.expected_up = True

    async def close(self):
        self.expected_up = False
        self.process.kill()
        await asyncio.to_thread(self.process.wait)
        self._log.close()


if __name__ == "__main__":
    from autoscaler.cli import main, run
    from autoscaler.kube import LeaseTimings

    given = json.loads(sys.argv.pop(1))
    timings = LeaseTimings(**given.pop("lease", {}))
    run.ControllerSettings = partial(run.ControllerSettings, lease_timings=timings, **given)
    main()
