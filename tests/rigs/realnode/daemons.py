"""Starts containerd, the kubelet and the scheduler."""

import json
import shutil
from pathlib import Path

from autoscaler.sandbox.pods.api import NODE_NAME
from autoscaler.sandbox.sandbox import Sandbox
from autoscaler.sandbox.servers.programs import KUBERNETES_VERSION, install
from tests.rigs.realnode import busybox
from tests.rigs.realnode.isolation import CNI_PLUGINS, run
from tests.rigs.realnode.network import CNI_CONFIG, NODE_ADDRESS

# Private to the namespaces, like all of /run and /var/lib.
_FOLDER = Path("/run/node")
_SOCKET = _FOLDER / "containerd.sock"

_CONTAINERD_CONFIG = f"""
version = 2
grpc.address = "{_SOCKET}"

[plugins."io.containerd.internal.v1.opt"]
path = "{_FOLDER}/opt"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{busybox.IMAGE}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
containerd.snapshotter = "native"
cni.bin_dir = "{CNI_PLUGINS}"
cni.conf_dir = "{_FOLDER}/cni"
"""

_KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{_SOCKET}",
    "volumePluginDir": f"{_FOLDER}/volume-plugins",
    # Nothing outside the namespaces can reach it.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    # The machine's cgroups, firewall and disks are not this kubelet's to manage.
    "featureGates": {"KubeletInUserNamespace": True},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "0%"},
    "resolvConf": "",
}


def start_daemons(sandbox: Sandbox) -> None:
    """Return once the node is Ready."""
    processes, programs = sandbox.processes, install(f"kubernetes-server=={KUBERNETES_VERSION}")
    (_FOLDER / "cni").mkdir(parents=True)
    (_FOLDER / "cni" / "pods.conflist").write_text(json.dumps(CNI_CONFIG))
    (_FOLDER / "containerd.toml").write_text(_CONTAINERD_CONFIG)
    (_FOLDER / "kubelet.json").write_text(json.dumps(_KUBELET_CONFIG))
    (_FOLDER / "busybox.tar").write_bytes(busybox.image_archive())

    kubeconfig = f"--kubeconfig={sandbox.kubeconfig}"
    processes.start(programs / "kube-scheduler", [kubeconfig, "--secure-port=0", "--leader-elect=false"])
    processes.start(Path(shutil.which("containerd") or "containerd"), [f"--config={_FOLDER}/containerd.toml"])
    processes.wait_until("containerd", _SOCKET.exists)
    import_image(_FOLDER / "busybox.tar")
    identity = [f"--hostname-override={NODE_NAME}", f"--node-ip={NODE_ADDRESS}"]
    processes.start(programs / "kubelet", [kubeconfig, f"--config={_FOLDER}/kubelet.json", *identity])

    def ready() -> bool:
        node = sandbox.kubernetes.request("GET", f"/api/v1/nodes/{NODE_NAME}")
        conditions = node.json()["status"].get("conditions", []) if node.is_success else []
        return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)

    processes.wait_until("kubelet", ready)


def import_image(archive: Path) -> None:
    run("ctr", "--address", _SOCKET, "-n", "k8s.io", "images", "import", "--snapshotter=native", archive)
