"""`python -m tests.rigs.realnode ARGUMENTS` is `python ARGUMENTS`, where a real node can run."""

import sys

from autoscaler.sandbox.errors import SandboxError
from tests.rigs.realnode.isolation import run_isolated

try:
    sys.exit(run_isolated([sys.executable, *sys.argv[1:]]))
except SandboxError as error:
    sys.exit(str(error))
except KeyboardInterrupt:
    sys.exit(130)
