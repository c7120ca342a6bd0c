"""The chart's values, and the names in the dashboards and alerts that users link to."""

import json
import re
from pathlib import Path

import jsonschema
import yaml

from tests.release.pins import PINNED, fields, hold, members
from tests.support.chart import one, render

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy" / "helm" / "batch-autoscaler"


def test_values_and_their_defaults():
    schema = json.loads((CHART / "values.schema.json").read_text())
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    defaults["resources"] = members(defaults["resources"])  # The amounts follow the benchmarks.
    hold("chart", {"values": fields(schema, schema["definitions"]), "defaults": defaults})

    released = json.loads((PINNED / "chart.json").read_text())["defaults"] | {"resources": {}}
    jsonschema.validate(yaml.safe_load((CHART / "values.yaml").read_text()) | released, schema)


def test_dashboards_and_alerts():
    boards = [json.loads(path.read_text()) for path in (ROOT / "dashboards").glob("*.json")]
    groups = yaml.safe_load((ROOT / "deploy" / "alerts.yaml").read_text())["groups"]
    variables = {each["uid"]: members(v["name"] for v in each["templating"]["list"]) for each in boards}
    alerts = members(rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule)
    hold("monitoring", {"dashboards": variables, "alerts": alerts})


def test_the_runbook_answers_the_links_of_released_alerts():
    headings = re.findall(r"^#+ (\w+)$", (ROOT / "docs" / "runbook.md").read_text(), re.MULTILINE)
    assert json.loads((PINNED / "monitoring.json").read_text())["alerts"].keys() <= set(headings)


def test_what_an_upgrade_of_the_chart_must_find_again():
    objects = render()
    selector = one(objects, "Deployment")["spec"]["selector"]["matchLabels"]
    names = members(f"{each['kind']}/{each['metadata']['name']}" for each in objects)
    # As a list, since Kubernetes refuses any change to a selector.
    hold("chart_objects", {"names": names, "selector": sorted(selector.items())})
