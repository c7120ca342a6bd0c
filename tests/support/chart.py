"""The Helm chart, and the identity that it gives the controller."""

import json
import subprocess
import time

import yaml

from autoscaler.sandbox import install
from deploy.generate import CHART, HELM, NAME
from tests.support.api import Api
from tests.support.waiting import INTERVAL, TIMEOUT


def helm(*arguments, values=None):
    """Its output. `values` go in as a values file."""
    command = [install(HELM) / "helm", *arguments, *(() if values is None else ("--values", "-"))]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def render(values=None, *, release=NAME, namespace=NAME):
    text = helm("template", release, CHART, "--namespace", namespace, values=values)
    return [each for each in yaml.safe_load_all(text) if each]


def one(objects, kind, suffix=""):
    [found] = [each for each in objects if each["kind"] == kind and each["metadata"]["name"].endswith(suffix)]
    return found


def may(api, user, verb, resource, **attributes):
    """Whether RBAC allows it, by default in the client's namespace."""
    attributes = {"verb": verb, "resource": resource, "namespace": api.namespace, **attributes}
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    return api.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


class ChartAccount:
    """The service account of a default release, with the chart's rights. Make one for each sandbox."""

    _HOME = "controller-account"
    user = f"system:serviceaccount:{_HOME}:{NAME}"

    def __init__(self, sandbox):
        self._sandbox = sandbox
        self._objects = render(namespace=self._HOME)
        with Api(sandbox, self._HOME) as admin:
            admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self._HOME}})
            for kind in ("ServiceAccount", "ClusterRole", "ClusterRoleBinding"):
                admin.create(one(self._objects, kind))
            self._wait_until_allowed(admin, "list", "configmaps")
        self.token = sandbox.kubernetes.service_account_token(self._HOME, NAME)

    def kubeconfig(self, namespace, *, server=None):
        return self._sandbox.kubernetes.write_kubeconfig(server=server, token=self.token, namespace=namespace)

    def allow_leases(self, api):
        """The chart's Lease Role, for a Lease of any name in the client's namespace."""
        rules = [{**rule, "resourceNames": []} for rule in one(self._objects, "Role", "-lease")["rules"]]
        self._grant(api, "controller-leases", rules)
        self._wait_until_allowed(api, "create", "leases", group="coordination.k8s.io")

    def allow_kind(self, api, group, resource):
        """What `rbac.extraScalableKinds` grants for one more kind, in the client's namespace."""
        values = {"rbac": {"extraScalableKinds": [{"apiGroup": group, "resource": resource}]}}
        self._grant(api, f"controller-{resource}.{group}", one(render(values), "ClusterRole")["rules"])
        self._wait_until_allowed(api, "list", resource, group=group)

    def allow_launching(self, api):
        """What `rbac.createJobs` grants, in the client's namespace."""
        self._grant(
            api, "controller-launches", one(render({"rbac": {"createJobs": True}}), "ClusterRole")["rules"]
        )
        self._wait_until_allowed(api, "create", "jobs", group="batch")

    def _grant(self, api, name, rules):
        binding = one(self._objects, "RoleBinding", "-lease")
        metadata = {"name": name}
        api.post("roles", {"metadata": metadata, "rules": rules})
        api.create({**binding, "metadata": metadata, "roleRef": {**binding["roleRef"], "name": name}})

    def _wait_until_allowed(self, api, verb, resource, **attributes):
        """The authorizer reads a cache. This blocks, so that it works with or without an event loop."""
        deadline = time.monotonic() + TIMEOUT
        while not may(api, self.user, verb, resource, **attributes):
            assert time.monotonic() < deadline, f"the chart does not allow {verb} on {resource}"
            time.sleep(INTERVAL)
