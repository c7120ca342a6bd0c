"""Writes install.yaml, and the chart's copies of the alerts and dashboards: `python -m deploy.generate`."""

import subprocess
from pathlib import Path

from autoscaler.sandbox import install

HELM = "kubernetes-helm==4.2.0"
NAME = "batch-autoscaler"
ADMISSION_POLICIES = "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy"
ROOT = Path(__file__).parent.parent
CHART = ROOT / "deploy" / "helm" / NAME
INSTALL_YAML = ROOT / "deploy" / "install.yaml"

# A chart can read only its own folder, and Helm warns of a symbolic link on every command.
COPIES = {
    CHART / "files" / Path(original).name: ROOT / original
    for original in ("deploy/alerts.yaml", "dashboards/fleet.json", "dashboards/target.json")
}

_PREAMBLE = f"""\
# Rendered from deploy/helm/{NAME} by `make generate`. See docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: {NAME}
  labels:
    pod-security.kubernetes.io/enforce: restricted
"""


def install_yaml() -> str:
    command = [str(install(HELM) / "helm"), "template", NAME, str(CHART), "--namespace", NAME]
    # Without Helm there is no hook to open the last gates, and older clusters would refuse the policy.
    command += ["--api-versions", ADMISSION_POLICIES, "--set", "autoGate=false"]
    rendered = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    lines = (line for line in rendered.splitlines(True) if line.strip() and not line.startswith("# Source:"))
    return _PREAMBLE + "".join(lines)


def main() -> None:
    INSTALL_YAML.write_text(install_yaml())
    for copy, original in COPIES.items():
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(original.read_bytes())


if __name__ == "__main__":
    main()
