"""The chart's values, and the names in the dashboards and alerts that users link to."""

import json
from pathlib import Path

import jsonschema
import yaml

from tests.release.pins import PINNED, fields, hold, members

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
