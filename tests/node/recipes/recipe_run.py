"""Runs a recipe's manifests on the real node, changed only where the node has no registry and no DNS."""

import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from autoscaler.sandbox.servers.programs import cache_directory
from tests.node.recipes.programs import SQL_EXPORTER, libraries
from tests.rigs.realnode.busybox import IMAGE
from tests.rigs.realnode.network import NODE_ADDRESS
from tests.support.debian import debian_program
from tests.support.recipes import RECIPES, REDIS_EXPORTER, pod_template


class RecipeRun:
    """One recipe in one namespace, and the log that its workers keep."""

    def __init__(self, sandbox, api, folder):
        self._sandbox, self._api, self._folder = sandbox, api, folder
        self._jobs = []
        shutil.copy(Path(__file__).with_name("work.py"), folder)

    def create(self, manifests):
        for manifest in manifests:
            if template := pod_template(manifest):
                self._stand_in_for_images(template["spec"])
            self._api.create(manifest)

    def scrape(self, *names):
        """Add these of the recipes' scrape jobs."""
        config = yaml.safe_load((RECIPES / "prometheus" / "scrape.yaml").read_text())
        for job in (job for job in config["scrape_configs"] if job["job_name"] in names):
            for discovery in job.get("kubernetes_sd_configs", []):
                discovery["kubeconfig_file"] = str(self._sandbox.kubeconfig)
            for group in job.get("static_configs", []):
                group["targets"] = [f"{NODE_ADDRESS}:{each.split(':')[1]}" for each in group["targets"]]
            self._sandbox.prometheus.wait_for_no_targets(job["job_name"])  # An earlier test's would be stale.
            self._sandbox.prometheus.add_job(job)
            self._jobs.append(job["job_name"])

    def produce(self, script, *items):
        """Run Python that has the workers' libraries, `HOST` and `ITEMS`."""
        given = f"HOST, ITEMS = {NODE_ADDRESS!r}, {items!r}\n"
        subprocess.run([libraries() / "python", "-c", given + script], check=True)

    def release(self, name):
        (self._folder / name).touch()

    def logged(self, step):
        """The item's name and the pod, for each time that one `started` or `finished`."""
        log = self._folder / step
        return sorted(tuple(line.split()) for line in log.read_text().splitlines()) if log.exists() else []

    def names(self, step):
        return [name for name, _ in self.logged(step)]

    def close(self):
        for job in self._jobs:
            self._sandbox.prometheus.remove_target(job)
        for name in (pod["metadata"]["name"] for pod in self._api.list("pods")):  # Shown if the test fails.
            log = self._api.http.get(f"/api/v1/namespaces/{self._api.namespace}/pods/{name}/log")
            print(name, log.text[-2000:], sep="\n")

    def _stand_in_for_images(self, pod):
        """Every image becomes busybox, with this machine's Python and the libraries mounted read-only."""
        shared = {"/usr", "/lib", "/lib64", sys.base_prefix, str(cache_directory()), str(self._folder)}
        [container] = pod["containers"]
        pod.setdefault("volumes", []).append({"name": "tmp", "emptyDir": {}})
        container.setdefault("volumeMounts", []).append({"name": "tmp", "mountPath": "/tmp"})
        for number, path in enumerate(sorted(path for path in shared if Path(path).exists())):
            pod["volumes"].append({"name": f"host-{number}", "hostPath": {"path": path}})
            mount = {"name": f"host-{number}", "mountPath": path, "readOnly": path != str(self._folder)}
            container["volumeMounts"].append(mount)
        for image, program in (("redis_exporter", REDIS_EXPORTER), ("sql_exporter", SQL_EXPORTER)):
            if image in container["image"]:
                container["command"] = [str(debian_program(program))]
        container["image"] = IMAGE
        variables = {"PATH": libraries(), "PYTHONPATH": self._folder}
        container.setdefault("env", []).extend({"name": k, "value": str(v)} for k, v in variables.items())
        pod["hostAliases"] = [{"ip": NODE_ADDRESS, "hostnames": ["redis", "rabbitmq", "postgres"]}]
