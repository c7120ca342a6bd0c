"""The manual's gated Job runs to its end by the manual's script, with no controller."""

import os
import re
import subprocess
from pathlib import Path

import yaml

from autoscaler.sandbox import install, programs

DOCS = Path(__file__).parents[2] / "docs"


def block(page, containing):
    blocks = re.findall(r"^```\w+\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)
    [found] = [text for text in blocks if containing in text]
    return found


def test_a_gated_job_can_be_finished_by_hand(sandbox, api, node, queue):
    script = block("scale-down.md", "kubectl patch")
    manifest, _policy = yaml.safe_load_all(block("workers.md", "schedulingGates"))
    manifest["spec"]["completions"] = 6
    node.run({"job-name": "thumbnails"}, queue, one_item=True)
    for _ in range(6):
        queue.put(0.1)
    api.create(manifest)
    variables = {
        "PATH": f"{install(f'kubernetes-client=={programs.KUBERNETES_VERSION}')}:{os.defpath}",
        "HOME": os.environ["HOME"],
        "KUBECONFIG": str(sandbox.kubernetes.write_kubeconfig(namespace=api.namespace)),
    }

    subprocess.run(["sh", "-ec", script], env=variables, check=True, timeout=90)

    assert "Complete" in api.conditions("jobs/thumbnails")
    assert len(node.ledger.finished) == 6
