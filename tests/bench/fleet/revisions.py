"""Another revision's controller, to measure beside this checkout's."""

import compileall
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

_ROOT = Path(__file__).parents[3]


def is_revision(name):
    command = ["git", "rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}"]
    return subprocess.run(command, cwd=_ROOT, capture_output=True).returncode == 0


@contextmanager
def environment_of(revision):
    """Variables with which Python runs that revision's source, on the libraries that are installed."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", revision, "autoscaler"], cwd=_ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        # Or the first controller's memory and first pass would include compiling.
        for root in (Path(folder), _ROOT):
            compileall.compile_dir(root / "autoscaler", quiet=1)
        environment = {"PYTHONPATH": folder, "PYTHONSAFEPATH": "1"}
        where = [sys.executable, "-c", "import autoscaler; print(autoscaler.__file__)"]
        assert subprocess.check_output(where, env=environment, text=True).startswith(folder)
        yield environment
