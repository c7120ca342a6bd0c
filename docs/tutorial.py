"""A shell on a practice cluster, for tutorial.md. The cluster ends with the shell."""

import os
import subprocess
import sys
from pathlib import Path

from autoscaler.sandbox import Node, Sandbox, SandboxError, install, programs


def main() -> int:
    ours = Path(sys.executable).parent
    with Sandbox(progress=print) as sandbox, Node(sandbox, startup=1.0) as node:
        kubectl = install(f"kubernetes-client=={programs.KUBERNETES_VERSION}")
        queue = node.queue("thumbnails")
        node.run({"app": "thumbnails"}, queue, one_item=True)
        for number in range(1000):
            queue.put(4.0 + number % 5)
        sandbox.prometheus.wait_for_scrape()
        flags = [f"--kubeconfig={sandbox.kubeconfig}", f"--prometheus-url={sandbox.prometheus_url}"]
        sandbox.processes.start(
            ours / "batch-autoscaler", ["run", *flags, "--leader-elect", "--metrics-bind-address=127.0.0.1:0"]
        )
        home = sandbox.processes.directory / "tutorial"
        home.mkdir()
        # Nothing else is inherited, so no setting can point a command at a real cluster.
        variables = {
            "HOME": str(home),
            "KUBECONFIG": str(sandbox.kubeconfig),
            "PATH": f"{ours}:{kubectl}:{os.environ['PATH']}",
            "PROMETHEUS_URL": sandbox.prometheus_url,
            "PS1": "tutorial$ ",
            "TERM": os.environ.get("TERM", "dumb"),
        }
        print("Ready. Type exit to stop the cluster.", flush=True)
        return subprocess.call(["bash", "--norc"], cwd=home, env=variables)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SandboxError as error:
        sys.exit(f"error: {error}")
