"""What one installation may reach, and several side by side."""

from tests.support import consistently, eventually, job, policy_configmap
from tests.support.policies import apply_policy, quick_policy


async def held(controller):
    return [(each["namespace"], each["name"]) for each in (await controller.status())["targets"]]


async def test_two_installations_divide_a_cluster_by_namespace(api, other, gauges, controllers):
    gauges.set("depth", 3)
    installations = {}
    for admin in (api, other):
        admin.create(job("work", completions=100))
        apply_policy(admin, quick_policy("work", "depth"))
        installations[admin] = await controllers.start(
            watch_namespaces=(admin.namespace,), leader_elect=True, leader_election_id=admin.namespace
        )

    for admin, controller in installations.items():
        await eventually(lambda admin=admin: admin.parallelism("work"), equals=3)
        assert await held(controller) == [(admin.namespace, "work")]
    leases = {lease["metadata"]["name"] for lease in api.list("leases")}
    assert leases == {api.namespace, other.namespace}


async def test_two_installations_divide_a_namespace_by_label_and_pass_a_policy_on(api, gauges, controllers):
    gauges.set("depth", 3)
    installations = {}
    for shard in "ab":
        api.create(job(shard, completions=100))
        policies = {"policy.yaml": quick_policy(shard, "depth")}
        api.create(policy_configmap(shard, policies, labels={"shard": shard}))
        installations[shard] = await controllers.start(
            policy_selector=f"shard={shard}", leader_elect=True, leader_election_id=shard
        )
    for shard, controller in installations.items():
        await eventually(lambda shard=shard: api.parallelism(shard), equals=3)
        assert await held(controller) == [(api.namespace, shard)]

    api.patch("configmaps/a", {"metadata": {"labels": {"shard": "b"}}})
    await eventually(lambda: held(installations["a"]), equals=[])
    gauges.set("depth", 4)

    await eventually(lambda: [api.parallelism(shard) for shard in "ab"], equals=[4, 4])
    assert len(installations["a"].logs("scaled")) == 1


async def test_a_forbidden_namespace_stops_no_other_and_is_served_once_allowed(
    sandbox, api, other, gauges, controllers
):
    def allow(admin):
        subject = {"kind": "ServiceAccount", "name": "limited", "namespace": api.namespace}
        # The chart's rules, which `controllers` has installed.
        roles = admin.list("clusterroles", labelSelector="app.kubernetes.io/name=batch-autoscaler")
        [name] = [r["metadata"]["name"] for r in roles if "controller-account" in r["metadata"]["name"]]
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
        admin.post("rolebindings", {"metadata": {"name": "limited"}, "subjects": [subject], "roleRef": role})

    gauges.set("depth", 3)
    for admin in (api, other):
        admin.create(job("work", completions=100))
        apply_policy(admin, quick_policy("work", "depth"))
    controllers.expect_forbidden = True
    controller = await controllers.start(
        kubeconfig=sandbox.kubernetes.service_account_kubeconfig(api.namespace, "limited"),
        watch_namespaces=(other.namespace, api.namespace),
    )
    await eventually(lambda: controller.metric("failing_watches"), equals=2)
    unready = await controller.get("/readyz")
    assert (unready.status_code, "Add to a Role" in unready.text) == (503, True)

    allow(api)
    await eventually(lambda: api.parallelism("work"), equals=3)
    assert (await controller.get("/readyz")).is_success
    assert (await controller.metric("failing_watches"), other.parallelism("work")) == (1, 1)

    allow(other)
    await eventually(lambda: other.parallelism("work"), equals=3)


async def test_a_policy_reaches_no_other_namespace(api, other, gauges, controllers):
    gauges.set("depth", 3)
    other.create(job("work", completions=100, labels={"team": "x"}))
    # So that the other namespace's Jobs are in the controller's cache.
    other.create(job("own", completions=100))
    apply_policy(other, quick_policy("own", "depth"))
    targets = {
        "name": {"kind": "Job", "name": "work"},
        "selector": {"kind": "Job", "selector": "team=x"},
        "field": {"kind": "Job", "name": "work", "namespace": other.namespace},
        "path": {"kind": "Job", "name": f"../../{other.namespace}/jobs/work"},
        "cluster": {"kind": "Namespace", "name": other.namespace},
    }
    for name, target in targets.items():
        apply_policy(api, quick_policy("", "depth", target=target, mode="immediate"), key=f"{name}.yaml")
    apply_policy(api, quick_policy("work", "depth", queue={"url": "http://127.0.0.1:1"}), key="host.yaml")

    controller = await controllers.start(watch_namespaces=(api.namespace, other.namespace))

    await eventually(lambda: other.parallelism("own"), equals=3)
    await eventually(lambda: controller.problems("scaling/cluster"))
    assert "no namespace" in (await controller.problems("scaling/cluster"))["UnknownKind"]
    for name in ("field", "path", "host"):
        assert "InvalidPolicy" in await controller.problems(f"scaling/{name}")
    await consistently(lambda: held(controller), equals=[(other.namespace, "own")], duration=0.5)
    assert other.parallelism("work") == 1
