"""The sandbox's servers, with ways to crash them, to add to them and to run an old Kubernetes."""

from pathlib import Path
from typing import Any

from autoscaler import sandbox
from autoscaler.sandbox import SandboxError
from autoscaler.sandbox.servers import auto_gate, kubernetes, prometheus
from autoscaler.sandbox.servers.kubernetes import API_SERVER, CONTROLLER_MANAGER, DEFAULT_CONTROLLERS

# With these, a pod gets its service account's token and the cluster's certificate.
IN_CLUSTER_CONTROLLERS = (*DEFAULT_CONTROLLERS, "root-ca-cert-publisher", "serviceaccount")
# In place of the default 20 requests a second, with bursts of 30.
FAST_CONTROLLER_MANAGER = ("--kube-api-qps=500", "--kube-api-burst=1000")
LEGACY_KUBERNETES: dict[str, Any] = {
    "version": "1.17.5",
    "api_server_flags": (
        "--insecure-port=0",
        "--runtime-config=apps/v1beta1=true,apps/v1beta2=true,"
        "extensions/v1beta1/deployments=true,extensions/v1beta1/replicasets=true",
    ),
    "controller_manager_flags": ("--port=0",),
}


class ControlPlane(kubernetes.ControlPlane):
    """A control plane whose servers can be killed, and which hands out service accounts."""

    def kill_api_server(self) -> None:
        self._processes.kill(API_SERVER)

    def kill_controller_manager(self) -> None:
        self._processes.kill(CONTROLLER_MANAGER)

    def remove_auto_gate(self) -> None:
        """Wait until pods come without the gate."""
        bindings = f"{auto_gate.API}/mutatingadmissionpolicybindings"
        # Once no binding is left, the API server stops following Jobs for good.
        idle = auto_gate.BINDING | {"paramRef": {"name": "none", "parameterNotFoundAction": "Allow"}}
        self.request("POST", bindings, {"metadata": {"name": "idle"}, "spec": idle})
        self.request("DELETE", f"{bindings}/{auto_gate.NAME}")
        self._processes.wait_until(API_SERVER, lambda: not self.gates_pods())

    def service_account_token(self, namespace: str, name: str) -> str:
        """Return a day's token for a service account, which is created if it is missing."""
        accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
        self.request("POST", accounts, {"metadata": {"name": name}})
        reply = self.request("POST", f"{accounts}/{name}/token", {"spec": {"expirationSeconds": 86400}})
        if reply.is_error:
            raise SandboxError(f"Cannot get a token for {namespace}/{name}: {reply.text}")
        return str(reply.json()["status"]["token"])

    def service_account_kubeconfig(self, namespace: str, name: str, *, server: str | None = None) -> Path:
        token = self.service_account_token(namespace, name)
        return self.write_kubeconfig(server=server, token=token, namespace=namespace)


class Prometheus(prometheus.Prometheus):
    """A Prometheus that can be killed, and given more to scrape."""

    def kill(self) -> None:
        self._processes.kill(prometheus.NAME)

    def value(self, expression: str) -> float | None:
        """Return the value of a query's only series, or None if there is none."""
        result = self.query(expression)
        if len(result) > 1:
            raise SandboxError(f"{expression} gave {len(result)} series, not one")
        return float(result[0]["value"][1]) if result else None

    def add_job(self, config: dict[str, Any]) -> None:
        """Add an entry of `scrape_configs` as it is. `remove_target` ends its scrapes."""
        self._jobs[config["job_name"]] = config
        self._write_config()
        self._reload()

    def remove_target(self, job: str) -> None:
        """Take away a job's targets. That ends their series, while those of a removed job last 5 minutes."""
        self.add_job({key: self._jobs[job][key] for key in ("job_name", "scrape_interval")})

    def wait_for_no_targets(self, job: str) -> None:
        """It takes two scrape intervals after `remove_target`."""
        self._wait_for(f'absent(up{{job="{job}"}})')


class Sandbox(sandbox.Sandbox):
    """The demo's sandbox, with these servers. `legacy` runs Kubernetes 1.17.5 with the old API groups.

    `auto_gate` is off unless asked for, so that the timed drain is tested too.
    """

    kubernetes: ControlPlane
    prometheus: Prometheus
    _control_plane_class = ControlPlane
    _prometheus_class = Prometheus

    def __init__(self, *, legacy: bool = False, auto_gate: bool = False, **options: Any) -> None:
        super().__init__(**(LEGACY_KUBERNETES if legacy else {}), auto_gate=auto_gate, **options)
