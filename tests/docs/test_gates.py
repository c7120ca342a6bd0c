"""docs/gates.md: its Job runs to its end by its script, with no controller."""

import os
import re
import subprocess
from pathlib import Path

import yaml

from autoscaler.sandbox import install, programs

PAGE = (Path(__file__).parents[2] / "docs" / "gates.md").read_text()


def test_a_gated_job_can_be_finished_by_hand(sandbox, api, node, queue):
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.M | re.S))
    manifest = yaml.safe_load(blocks["yaml"])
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

    subprocess.run(["sh", "-ec", blocks["sh"]], env=variables, check=True, timeout=90)

    assert "Complete" in api.conditions("jobs/thumbnails")
    assert len(node.ledger.finished) == 6
