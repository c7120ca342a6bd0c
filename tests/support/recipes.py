"""The recipes in deploy/examples, and the Redis that some of them need."""

import subprocess
import time
from pathlib import Path

import yaml

from autoscaler.controller.policies.queries import read_queue
from autoscaler.policy import load_policies
from autoscaler.prometheus import PrometheusClient, Source
from autoscaler.sandbox import install

RECIPES = Path(__file__).parents[2] / "deploy" / "examples"
REDIS = "redis-server==8.8.0"
REDIS_EXPORTER = "prometheus-redis-exporter"


def objects_of(recipe):
    return list(yaml.safe_load_all((RECIPES / f"{recipe}.yaml").read_text()))


def pod_template(manifest):
    """None for an object that has no pods."""
    spec = manifest.get("spec", {})
    return (spec["jobTemplate"]["spec"] if "jobTemplate" in spec else spec).get("template")


def recipe_policy(recipe, number=0):
    return list(load_policies(RECIPES / f"{recipe}.yaml").values())[number]


async def read(policy, prometheus_url, key=None):
    """What the controller would read now: a Reading or a Missing."""
    async with PrometheusClient(Source(prometheus_url, timeout=60)) as client:
        answers = await read_queue(client, policy.queue, "", time.time(), dated=True)
    return answers().reading(key)


class RedisServer:
    """A real Redis. `redis("LLEN", "render")` returns the reply as text."""

    def __init__(self, processes, host, port):
        self.url = f"redis://{host}:{port}"
        self._processes, self._programs = processes, install(REDIS)
        self._flags = ["--bind", host, "--port", str(port), "--protected-mode", "no"]

    def __call__(self, *command):
        client = [self._programs / "redis-cli", "-u", self.url, *map(str, command)]
        return subprocess.run(client, capture_output=True, text=True).stdout.strip()

    def start(self, *flags):
        """Start, or crash and restart. Returns once it answers, even if only to say that it is loading."""
        self._processes.start(self._programs / "redis-server", [*self._flags, *flags])
        self._processes.wait_until("redis-server", lambda: self("PING"))

    def kill(self):
        self._processes.kill("redis-server")
