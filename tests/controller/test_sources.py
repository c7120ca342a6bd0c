"""The operator's config, and what becomes of a target when its source fails."""

import base64
import json
import os
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
import yaml

from autoscaler.controller.runtime import config_reloader
from tests.rigs import Proxy, faults
from tests.support import consistently, eventually, job
from tests.support.policies import apply_policy, quick_policy


class Mount:
    """A folder that changes as the kubelet changes a mounted ConfigMap: by swapping one link."""

    def __init__(self, folder):
        self._folder, self._updates = folder, 0
        self.config = folder / "config.yaml"

    def update(self, config, **files):
        self._updates += 1
        version = self._folder / f"..{self._updates}"
        version.mkdir()
        files["config.yaml"] = config if isinstance(config, str) else yaml.safe_dump(config)
        for name, text in files.items():
            (version / name).write_text(text)
            if not (self._folder / name).is_symlink():
                (self._folder / name).symlink_to(f"..data/{name}")
        (self._folder / "..data_tmp").symlink_to(version.name)
        (self._folder / "..data_tmp").replace(self._folder / "..data")


@pytest.fixture(autouse=True)
def _prompt_reloads(monkeypatch):
    monkeypatch.setattr(config_reloader, "_CHECK_EVERY", 0.1)


@pytest.fixture
def mount(tmp_path):
    return Mount(tmp_path)


def scale(api, name, depth="depth", *, parallelism=2, source="default", **fields):
    api.create(job(name, parallelism=parallelism, completions=100))
    queue = {"source": source, **fields.pop("queue", {})}
    apply_policy(api, quick_policy(name, depth, queue=queue, mode="immediate", **fields), key=f"{name}.yaml")


async def test_sources_are_added_restricted_and_removed_while_it_runs(
    api, sandbox, gauges, controllers, mount, prometheus_proxy
):
    gauges.set("depth", 4)
    await gauges.visible()
    team = {"url": prometheus_proxy.url, "headers": {"X-Scope-OrgID": "team"}}
    mount.update({"sources": {"team": {**team, "namespaces": ["elsewhere"]}}})
    scale(api, "work", source="team")
    scale(api, "bystander")
    controller = await controllers.start(config=mount.config)

    await eventually(lambda: api.parallelism("bystander"), equals=4)
    await eventually(lambda: controller.reason("work"), equals="SourceUnavailable")
    assert "may not use it" in (await controller.problems("scaling/work"))["InvalidPolicy"]
    await eventually(lambda: any("may not use it" in event["message"] for event in api.events("scaling")))
    assert (api.parallelism("work"), prometheus_proxy.requests) == (2, [])

    mount.update({"sources": {"team": {**team, "namespaces": ["test-*"]}}})
    await eventually(lambda: api.parallelism("work"), equals=4)
    assert await controller.problems("scaling/work") == {}
    assert {request.headers["X-Scope-OrgID"] for request in prometheus_proxy.requests} == {"team"}

    mount.update({"sources": {}})
    await eventually(lambda: controller.reason("work"), equals="SourceUnavailable")
    gauges.set("depth", 0)
    await eventually(lambda: api.parallelism("bystander"), equals=0)
    assert api.parallelism("work") == 4
    assert "has no source team" in (await controller.target("work"))["message"]


async def test_a_broken_or_missing_config_leaves_the_last_good_one_in_force(
    api, sandbox, gauges, controllers, mount
):
    good = {"sources": {"default": {"url": sandbox.prometheus_url}}}
    mount.update(good)
    scale(api, "work")
    controller = await controllers.start(config=mount.config, prometheus_url=None)
    complaints = "config not reloaded; the last good one stays in force"

    mount.update("sources:\n  default:\n    urll: http://127.0.0.1:1\n")
    await eventually(lambda: controller.metric("config_valid"), equals=0)
    gauges.set("depth", 5)
    await eventually(lambda: api.parallelism("work"), equals=5)
    [complaint] = controller.logs(complaints)
    assert "config.yaml:3" in complaint["error"]
    assert await controller.metric("errors_total", source="config") == 1

    mount.config.unlink()
    await eventually(lambda: "cannot read it" in controller.logs(complaints)[-1]["error"])
    assert await controller.reason("work") == "ItemsPerWorker"

    mount.update(good)
    await eventually(lambda: controller.metric("config_valid"), equals=1)


async def test_a_config_from_a_pipe_is_read_once(api, sandbox, gauges, controllers):
    reader, writer = os.pipe()
    with os.fdopen(reader), os.fdopen(writer, "w") as stream:
        json.dump({"sources": {"team": {"url": sandbox.prometheus_url}}}, stream)
        stream.close()
        gauges.set("depth", 4)
        scale(api, "work", source="team")
        controller = await controllers.start(config=Path(f"/dev/fd/{reader}"))
        await eventually(lambda: api.parallelism("work"), equals=4)
        await consistently(
            lambda: [e for e in controller.logs() if "config" in e["event"]] == [], duration=0.6
        )


async def test_no_secret_is_shown_even_by_a_server_that_repeats_it(
    api, gauges, controllers, mount, prometheus_proxy
):
    names = ("token", "rotated", "password", "inurl", "header", "param", "flag", "typo")
    secret = {name: f"s3cret-{name}-x9" for name in names}
    address = prometheus_proxy.url.removeprefix("http://")
    sources = {
        "bearer": {"url": prometheus_proxy.url, "bearerTokenFile": "token"},
        "basic": {
            "url": prometheus_proxy.url,
            "basicAuth": {"username": "u", "password": secret["password"]},
        },
        "url": {"url": f"http://u:{secret['inurl']}@{address}"},
        "header": {"url": prometheus_proxy.url, "headers": {"X-Api-Key": secret["header"]}},
        "param": {"url": prometheus_proxy.url, "params": {"key": secret["param"]}},
    }
    mount.update({"sources": sources}, token=secret["token"])
    encoded = {n: base64.b64encode(f"u:{secret[n]}".encode()).decode() for n in ("password", "inurl", "flag")}

    def echo(request):
        credential = request.headers.get("Authorization", "")
        if credential.startswith("Basic "):
            credential += " " + base64.b64decode(credential[6:]).decode()
        said = f"refused {credential} {request.headers.get('X-Api-Key')} {dict(request.query)}"
        return faults.Reply(500, json.dumps({"status": "error", "errorType": "auth", "error": said}).encode())

    prometheus_proxy.inject(faults.Computed(echo))
    for source in (*sources, "default"):
        scale(api, source, source=source)
    controller = await controllers.start(
        config=mount.config, prometheus_url=f"http://u:{secret['flag']}@{address}"
    )
    for source in (*sources, "default"):
        await eventually(lambda name=source: any("refused" in event["message"] for event in api.events(name)))
    shown = [(await controller.get("/status")).text]

    mount.update({"sources": sources}, token=secret["rotated"])
    rotated = f"Bearer {secret['rotated']}"
    await eventually(
        lambda: any(r.headers.get("Authorization") == rotated for r in prometheus_proxy.requests)
    )
    typos = (
        "sources: {a: {url: 'htp://u:%s@host'}}",
        "sources: {a: {url: 'http://host', basicAuth: 'u:%s'}}",
        "sources: {a: {url: 'http://host', basicAuth: {username: u, password: '%s}}}",
    )
    for count, typo in enumerate(typos, 1):
        mount.update(typo % secret["typo"], token=secret["rotated"])
        await eventually(lambda: controller.metric("errors_total", source="config"), equals=count)

    shown += [controller.log_text(), json.dumps(api.list("events")), (await controller.get("/metrics")).text]
    shown += [(await controller.get("/status", name=name)).text for name in (*sources, "default")]
    assert [each for each in (*secret.values(), *encoded.values()) if each in "\n".join(shown)] == []


async def test_old_samples_are_no_data_and_the_fallback_takes_over(api, gauges, controller):
    gauges.set("depth", 1)
    await gauges.visible()
    scale(api, "fresh", queue={"maxAge": "30s"})
    scale(api, "stale", queue={"maxAge": "1ms"}, fallback={"after": "2s", "workers": 6})
    scale(api, "larger", "absent_metric", parallelism=8, fallback={"after": "1s", "workers": 6})

    await eventually(lambda: api.parallelism("fresh"), equals=1)
    await eventually(lambda: api.parallelism("stale"), equals=6)

    [change] = await eventually(lambda: [line for line in controller.logs("scaled") if line["to"] == 6])
    [gap] = [line for line in controller.logs("needs attention") if line["name"] == "stale"]
    assert (change["from"], change["reason"], gap["reason"]) == (2, "Fallback", "StaleData")
    waited = datetime.fromisoformat(change["time"]) - datetime.fromisoformat(gap["time"])
    assert waited > timedelta(seconds=1.5)
    assert api.parallelism("larger") == 8


async def test_an_outage_fails_no_probe_and_ends_the_fallback_when_it_ends(
    api, gauges, prometheus_proxy, api_proxy, proxied_controller_kubeconfig, controllers, mount
):
    gauges.set("depth", 1)
    scale(api, "work", fallback={"after": "1s", "workers": 4})
    mount.update({"sources": {"default": {"url": prometheus_proxy.url, "timeout": "1s"}}})
    controller = await controllers.start(
        kubeconfig=proxied_controller_kubeconfig, config=mount.config, prometheus_url=None, stuck_after=2
    )
    await eventually(lambda: api.parallelism("work"), equals=1)

    async def probes():
        return [(await controller.get(path)).status_code for path in ("/healthz", "/readyz")]

    with prometheus_proxy.inject(faults.Silence()):
        await eventually(lambda: api.parallelism("work"), equals=4)
        assert "QueryTimeout" in await controller.conditions("work")
        with api_proxy.inject(faults.Reset()):
            api_proxy.break_watches(faults.Reset())
            await eventually(lambda: controller.metric("failing_watches"), equals=3)
            await consistently(probes, equals=[200, 200], duration=2.5, interval=0.2)

    await eventually(lambda: api.parallelism("work"), equals=1)


async def test_a_schedule_window_overrides_the_bounds_until_it_closes(api, gauges, controller):
    gauges.set("depth", 1)
    await gauges.visible()
    zone = "Asia/Kathmandu"
    now = datetime.now(ZoneInfo(zone))
    opened = now - timedelta(minutes=2)
    window = {"cron": f"{opened.minute} {opened.hour} * * *", "timezone": zone, "min": 5}
    scale(api, "open", schedule=[{**window, "duration": "1h"}])
    scale(api, "closing", schedule=[{**window, "duration": 120 + now.second + 4}])
    scale(api, "in-utc", schedule=[{**window, "duration": "1h", "timezone": "UTC"}])

    def sizes():
        return [api.parallelism(name) for name in ("open", "closing", "in-utc")]

    await eventually(sizes, equals=[5, 1, 1])
    assert await controller.reason("open") == "AtMin"


async def test_a_hung_query_and_failing_writes_delay_no_other_target(
    api, sandbox, gauges, api_proxy, proxied_controller_kubeconfig, controllers, mount
):
    gauges.set("depth", 3)
    for name in ("hung", "refused", "throttled", "healthy"):
        scale(api, name)
    scale(api, "slow-query", "depth + hangs")
    api_proxy.inject(faults.Silence(), method="PATCH", path="/jobs/hung")
    api_proxy.inject(faults.status(500), method="PATCH", path="/jobs/refused")
    api_proxy.inject(faults.too_many_requests(60), method="PATCH", path="/jobs/throttled")
    with Proxy.before_prometheus(sandbox) as proxy:
        hang = faults.Computed(lambda request: faults.Silence() if b"hangs" in request.body else None)
        proxy.inject(hang)
        # Longer than this test would wait.
        mount.update({"sources": {"default": {"url": proxy.url, "timeout": "5m"}}})
        controller = await controllers.start(
            kubeconfig=proxied_controller_kubeconfig, config=mount.config, prometheus_url=None
        )

        for depth in (3, 5, 1):
            gauges.set("depth", depth)
            await eventually(lambda: api.parallelism("healthy"), equals=depth)

        assert await controller.reason("slow-query") == "AwaitingData"
        assert "WriteFailed" in await controller.conditions("refused")
        assert "WriteFailed" in await controller.conditions("throttled")
