"""From the builders to the committed files."""

import json
from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards.fleet import fleet
from dashboards.target import target

FOLDER = Path(__file__).parent


def rendered() -> dict[str, str]:
    return {"fleet.json": _text(fleet()), "target.json": _text(target())}


def _text(builder: Dashboard) -> str:
    dashboard = builder.build()
    for number, panel in enumerate(dashboard.panels or (), 1):  # The SDK assigns no ids.
        panel.id_val = number
    document = json.loads(json.dumps(dashboard, cls=JSONEncoder), object_hook=_in_sight)
    return json.dumps(document, indent=2, sort_keys=True) + "\n"


def _in_sight(node: dict[str, object]) -> dict[str, object]:
    """The SDK hides every link and annotation toggle in a menu, and has no setting to undo that."""
    return {key: value for key, value in node.items() if (key, value) != ("placement", "inControlsMenu")}
