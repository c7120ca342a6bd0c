"""Each test has a process of its own, since what is imported is the subject."""

import subprocess
import sys

import pytest

OURS = "import autoscaler.kube.connection.transport\n"
USE_THE_REST = """
import kubernetes_asyncio
from kubernetes_asyncio import client, watch
from kubernetes_asyncio.client.models import V1Job
from autoscaler.kube.auth.library import Configuration

assert client.V1Job is V1Job and client.Configuration is Configuration
print(V1Job(kind="Job").kind, client.BatchV1Api.__name__, watch.Watch.__name__)
print(kubernetes_asyncio.__project__)
"""


def output_of(program):
    return subprocess.run(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def test_no_generated_model_or_api_is_loaded():
    modules = output_of(f"{OURS}import sys; print(*sys.modules)").split()
    assert "kubernetes_asyncio.client.rest" in modules
    generated = ("kubernetes_asyncio.client.models.", "kubernetes_asyncio.client.api.")
    assert [name for name in modules if name.startswith(generated)] == []


@pytest.mark.parametrize("start", [OURS, f"import kubernetes_asyncio\n{OURS}"], ids=["we-first", "it-first"])
def test_the_whole_library_still_works(start):
    assert output_of(start + USE_THE_REST).split() == ["Job", "BatchV1Api", "Watch", "kubernetes_asyncio"]
