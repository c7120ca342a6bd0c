"""The brokers, exporters and worker libraries that the recipes run on."""

import hashlib
import os
import sys
from pathlib import Path

from autoscaler.sandbox import install
from autoscaler.sandbox.servers.programs import cache_directory
from tests.rigs.realnode.isolation import run
from tests.support.debian import debian_program
from tests.support.recipes import REDIS, REDIS_EXPORTER

RABBITMQ = "rabbitmq-server==4.2.5"
POSTGRESQL = "postgresql==18.6"
SQL_EXPORTER = "prometheus-sql-exporter"
_PINS = Path(__file__).with_name("libraries.txt")


def libraries():
    """The `bin` folder of a virtual environment, in the cache."""
    version = hashlib.sha256(_PINS.read_bytes() + sys.base_prefix.encode()).hexdigest()[:12]
    return cache_directory() / "programs" / f"recipe-libraries-{version}" / "bin"


def fetch():
    """Call it before entering the namespaces."""
    for spec in (RABBITMQ, REDIS):
        install(spec, print)
    debian_program(REDIS_EXPORTER)
    if os.environ.get("ALL_RECIPES"):
        install(POSTGRESQL, print)
        debian_program(SQL_EXPORTER)
    if not (complete := libraries().with_name(".complete")).exists():
        print("Fetching the recipes' worker libraries (first run only)", flush=True)
        run(sys.executable, "-m", "venv", "--clear", libraries().parent)
        run(libraries() / "pip", "install", "--requirement", _PINS)
        complete.touch()
