"""`make test-node`: fetches and builds what the tests need, then runs them in private namespaces.

`python -m tests.node tests/node/test_workers.py` runs some of them: arguments go to pytest.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from autoscaler.sandbox import SandboxError, install
from deploy.generate import HELM
from tests.node import image
from tests.node.recipes import programs
from tests.rigs.realnode.isolation import missing_packages, require_namespaces, run_isolated

_OUTSIDE = Path(__file__).with_name("test_outside.py")


def install_packages():
    if missing := missing_packages() + [name for name in ("buildah", "mmdebstrap") if not shutil.which(name)]:
        print(f"Installing {', '.join(missing)}", flush=True)
        # A package's service would start outside the namespaces.
        quietly = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "SYSTEMD_OFFLINE": "1"}
        subprocess.run(["apt-get", "update", "-qq"])  # One unreachable source of many need not matter.
        command = ["apt-get", "install", "-qq", "--no-install-recommends", *missing]
        subprocess.run(command, env=quietly, stdout=subprocess.DEVNULL, check=True)


def main(arguments):
    require_namespaces()
    if not shutil.which("apt-get"):
        raise SandboxError("The real node's tests need Debian or Ubuntu, for packages and a base image")
    install_packages()
    install(HELM, print)
    programs.fetch()
    pytest = [sys.executable, "-m", "pytest"]
    with tempfile.TemporaryDirectory() as wheels:
        image.fetch(Path(wheels))
        os.environ[image.WHEELS] = wheels
        status = run_isolated([*pytest, f"--ignore={_OUTSIDE}", *(arguments or [str(_OUTSIDE.parent)])])
    return status if status or arguments else subprocess.run([*pytest, _OUTSIDE]).returncode


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (SandboxError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
