"""The sandbox's control plane: etcd, the API server and the controller manager."""

import contextlib
import json
import secrets
import ssl
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import httpx

from autoscaler.sandbox.servers import auto_gate
from autoscaler.sandbox.servers.processes import Processes

API_SERVER = "kube-apiserver"
CONTROLLER_MANAGER = "kube-controller-manager"

DEFAULT_CONTROLLERS = (
    "cronjob",
    "deployment",
    "garbagecollector",
    "job",
    "namespace",
    "replicaset",
    "replicationcontroller",
    "resourcequota",
    "statefulset",
    "ttl-after-finished",
)
_PROBE = {"restartPolicy": "Never", "containers": [{"name": "probe", "image": "probe"}]}


class ControlPlane:
    """Kubernetes' real servers, on loopback. `token` and `kubeconfig` are the administrator's."""

    def __init__(
        self,
        processes: Processes,
        programs: Path,
        *,
        controllers: Sequence[str],
        api_server_flags: Sequence[str],
        controller_manager_flags: Sequence[str],
    ) -> None:
        self._processes = processes
        self._programs = programs
        self._controllers = controllers
        self._api_server_flags = api_server_flags
        self._controller_manager_flags = controller_manager_flags
        self._port = processes.reserve_port()
        self.etcd_url = f"http://127.0.0.1:{processes.reserve_port()}"
        self.url = f"https://127.0.0.1:{self._port}"
        self.token = secrets.token_hex(16)
        # The API server makes both at its first start. The certificate file holds its authority too.
        self.certificate = processes.directory / "certificates" / "apiserver.crt"
        self.key = self.certificate.with_suffix(".key")
        self.kubeconfig = self.write_kubeconfig().rename(processes.directory / "kubeconfig")

    def start_etcd(self, programs: Path) -> None:
        peer_url = f"http://127.0.0.1:{self._processes.reserve_port()}"
        flags = [
            f"--data-dir={self._processes.directory / 'etcd-data'}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
            f"--quota-backend-bytes={8 * 2**30}",  # For the fleet benchmark. Nothing is set aside.
            # The API server cannot ask so old an etcd for its progress. Untold, the cache of a quiet
            # kind never catches up, and a watch without a resourceVersion fails after 3 s.
            "--experimental-watch-progress-notify-interval=500ms",
        ]
        self._processes.start(programs / "etcd", flags)

    def start_api_server(self) -> None:
        """Start, or restart, on the same port and data, and wait until it is ready."""
        tokens = self._processes.directory / "tokens.csv"
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        # Each of these would leave pods waiting for a controller that does not run.
        unserved = [
            "TaintNodesByCondition",
            *["ServiceAccount"] * ("serviceaccount" not in self._controllers),
        ]
        flags = [
            f"--etcd-servers={self.etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self._port}",
            f"--cert-dir={self.certificate.parent}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            # The serving key signs tokens too, which spares us a library to make another.
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            f"--service-account-issuer={self.url}",
            "--api-audiences=sandbox",
            f"--disable-admission-plugins={','.join(unserved)}",
            "--kubelet-preferred-address-types=InternalIP",
            *self._api_server_flags,
        ]
        self._processes.start(self._programs / API_SERVER, flags)
        self._processes.wait_until(
            API_SERVER, lambda: self._serves("/readyz") and self._serves("/api/v1/namespaces/default")
        )

    def start_controller_manager(self, *, via: str | None = None) -> None:
        """Start, or restart, it. `via` is the URL of a proxy through which it reaches the API server."""
        flags = [
            f"--kubeconfig={self.write_kubeconfig(server=via)}",
            f"--controllers={','.join(self._controllers)}",
            "--secure-port=0",
            "--leader-elect=false",
            f"--root-ca-file={self.certificate}",
            *self._controller_manager_flags,
        ]
        self._processes.start(self._programs / CONTROLLER_MANAGER, flags)
        self._wait_for_job_controller()

    def install_auto_gate(self) -> None:
        """Wait until it gates a labelled Job's pod."""
        for plural, spec in (("policies", auto_gate.POLICY), ("policybindings", auto_gate.BINDING)):
            body = {"metadata": {"name": auto_gate.NAME}, "spec": spec}
            self.request("POST", f"{auto_gate.API}/mutatingadmission{plural}", body)
        self._processes.wait_until(API_SERVER, self.gates_pods)

    def gates_pods(self) -> bool:
        """Whether a labelled Job's pod would get the gate now."""
        with self._probe_job({"batch-autoscaler/gated": "true"}) as (_, job):
            owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job["name"], "uid": job["uid"]}
            labels = {"batch.kubernetes.io/job-name": job["name"]}
            pod = {
                "metadata": {"name": "probe", "labels": labels, "ownerReferences": [owner]},
                "spec": _PROBE,
            }
            reply = self.request("POST", "/api/v1/namespaces/kube-system/pods?dryRun=All", pod)
            return reply.is_success and "schedulingGates" in reply.json()["spec"]

    def write_kubeconfig(
        self, *, server: str | None = None, token: str | None = None, namespace: str = "default"
    ) -> Path:
        """Write a new kubeconfig: by default the administrator's, straight to the API server."""
        cluster = {"server": server or self.url, "certificate-authority": str(self.certificate)}
        context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token or self.token}}],
            "contexts": [{"name": "sandbox", "context": context}],
        }
        path = self._processes.directory / f"kubeconfig-{secrets.token_hex(6)}"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))
        return path

    def client_tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.certificate)

    def _wait_for_job_controller(self) -> None:
        """The controller manager has no port to probe, so wait until it starts a Job without pods."""
        if "job" not in self._controllers:
            return
        with self._probe_job({}) as (path, _):
            self._processes.wait_until(CONTROLLER_MANAGER, lambda: self.request("GET", path).json()["status"])

    @contextlib.contextmanager
    def _probe_job(self, labels: dict[str, str]) -> Iterator[tuple[str, dict[str, Any]]]:
        """The path and the metadata of a Job without pods."""
        jobs, name = "/apis/batch/v1/namespaces/kube-system/jobs", f"probe-{secrets.token_hex(4)}"
        spec = {"parallelism": 0, "completions": 0, "template": {"spec": _PROBE}}
        job = self.request("POST", jobs, {"metadata": {"name": name, "labels": labels}, "spec": spec}).json()
        yield f"{jobs}/{name}", job["metadata"]
        self.request("DELETE", f"{jobs}/{name}?propagationPolicy=Background")

    def _serves(self, path: str) -> bool:
        try:
            return self.request("GET", path).is_success
        except (OSError, httpx.TransportError):  # No certificate yet, or not listening.
            return False

    def request(self, method: str, path: str, body: Any = None) -> httpx.Response:
        headers = {"Authorization": f"Bearer {self.token}"}
        with httpx.Client(verify=self.client_tls(), headers=headers, trust_env=False, timeout=30) as http:
            return http.request(method, self.url + path, json=body)
