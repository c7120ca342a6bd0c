"""The manifests in the README and in the pages on workers are whole, and start workers when items wait."""

import re
from pathlib import Path

import yaml

from tests.support import eventually
from tests.support.command_line import run

ROOT = Path(__file__).parents[2]


def blocks(page):
    return re.findall(r"^```yaml\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def without_the_gate(manifest):
    """The page says that the gated Job's manifest also works as a plain Job."""
    plain, removed = re.subn(r" *schedulingGates: .*\n", "", manifest)
    assert removed == 1
    return plain


async def test_each_way_to_run_workers_works_as_shown(api, chart_account, gauges, controllers, tmp_path):
    shown = blocks("docs/workers.md") + blocks("docs/launching.md") + blocks("README.md")
    shown.append(without_the_gate(shown[0]).replace("thumbnails", "reports"))
    (tmp_path / "all.yaml").write_text("---\n".join(shown))
    outcome = await run("validate", tmp_path / "all.yaml")
    assert (outcome.code, outcome.err) == (0, "")

    chart_account.allow_launching(api)
    for queue, waiting in {"render": 3, "thumbnails": 40, "reports": 50, "encode": 30, "uploads": 2}.items():
        gauges.set("rabbitmq_queue_messages_ready", waiting, queue=queue)
        gauges.set("rabbitmq_queue_messages_unacked", 0, queue=queue)
    await gauges.visible()
    for text in shown:
        for manifest in yaml.safe_load_all(text):
            api.create(manifest)
    await controllers.start()

    def startable_pods():
        pods = [pod for pod in api.list("pods") if not pod["spec"].get("schedulingGates")]
        names = [pod["metadata"]["name"].partition("-")[0] for pod in pods]
        return {name: names.count(name) for name in names}

    await eventually(
        startable_pods, equals={"render": 3, "thumbnails": 4, "reports": 5, "encoder": 6, "convert": 2}
    )
