"""What the demo does to the cluster, as a user with kubectl would."""

from dataclasses import dataclass
from typing import Any

import httpx
import yaml
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from autoscaler.sandbox import Queue, Sandbox, SandboxError


@dataclass(frozen=True)
class JobState:
    """A Job's size and progress."""

    parallelism: int
    succeeded: int
    complete: bool
    failure: str | None


class DemoCluster:
    """The administrator's client for the demo's Jobs and policies."""

    def __init__(self, sandbox: Sandbox, namespace: str = "default") -> None:
        self._jobs = f"/apis/batch/v1/namespaces/{namespace}/jobs"
        self._cron_jobs = f"/apis/batch/v1/namespaces/{namespace}/cronjobs"
        self._config_maps = f"/api/v1/namespaces/{namespace}/configmaps"
        self._http = httpx.AsyncClient(
            base_url=sandbox.api_url,
            verify=sandbox.kubernetes.client_tls(),
            headers={"Authorization": f"Bearer {sandbox.kubernetes.token}"},
            trust_env=False,
            timeout=30,
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def create_job(self, name: str, *, parallelism: int, completions: int) -> None:
        pod = {
            "restartPolicy": "Never",
            # No grace, so that removing a busy pod shows in the ledger as an interrupted item.
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "worker", "image": "worker"}],
        }
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        spec = {"parallelism": parallelism, "completions": completions, "template": template}
        await self._apply(
            self._jobs, {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}
        )

    async def create_template(self, name: str) -> None:
        pod = {"restartPolicy": "Never", "containers": [{"name": "worker", "image": "worker"}]}
        job = {"backoffLimit": 0, "template": {"metadata": {"labels": {"app": name}}, "spec": pod}}
        spec = {"suspend": True, "schedule": "@yearly", "jobTemplate": {"spec": job}}
        await self._apply(
            self._cron_jobs,
            {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec},
        )

    async def apply_policy(
        self,
        job: str,
        queue: Queue,
        items_per_worker: int,
        most: int,
        *,
        stabilize: str = "0s",
        launch: bool = False,
    ) -> None:
        policy = {
            "target": {"kind": "CronJob" if launch else "Job", "name": job, "launch": launch},
            "queue": {"depth": queue.depth_query, "inFlight": queue.in_flight_query},
            "goal": {"itemsPerWorker": items_per_worker},
            "max": most,
            "interval": "1s",
            "tolerance": 0,
            "scaleDown": {"stabilize": stabilize},
        }
        metadata = {"name": job, "labels": {"batch-autoscaler/policy": "true"}}
        data = {"policy.yaml": yaml.safe_dump(policy, sort_keys=False)}
        await self._apply(
            self._config_maps, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        )

    async def job(self, name: str) -> JobState:
        job = await self._request("GET", f"{self._jobs}/{name}")
        true = {
            each["type"]: each for each in job["status"].get("conditions", ()) if each["status"] == "True"
        }
        failure = true["Failed"].get("message", "it failed") if "Failed" in true else None
        return JobState(
            job["spec"]["parallelism"], job["status"].get("succeeded", 0), "Complete" in true, failure
        )

    async def _apply(self, collection: str, manifest: dict[str, Any]) -> None:
        await self._request(
            "PATCH",
            f"{collection}/{manifest['metadata']['name']}?fieldManager=demo&force=true",
            json=manifest,
            headers={"Content-Type": "application/apply-patch+yaml"},
        )

    async def _request(self, method: str, path: str, **more: Any) -> Any:
        try:
            reply = await self._send(method, path, **more)
        except httpx.HTTPError as error:
            raise SandboxError(f"the sandbox's API server does not answer: {error!r}") from None
        if reply.is_error:
            raise SandboxError(f"the sandbox's API server refused {method} {path}: {reply.text}")
        return reply.json()

    @retry(
        retry=retry_if_exception_type(httpx.HTTPError),
        wait=wait_fixed(0.5),
        stop=stop_after_delay(30),
        reraise=True,
    )
    async def _send(self, method: str, path: str, **more: Any) -> httpx.Response:
        reply = await self._http.request(method, path, **more)
        return reply.raise_for_status() if reply.is_server_error or reply.status_code == 429 else reply
