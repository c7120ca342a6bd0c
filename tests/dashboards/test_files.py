"""The committed JSON, as text."""

import re

import pytest

from tests.dashboards.grafana import FOLDER, NAMES, load, panels, queries, variables
from tests.dashboards.transformations import transformed

each_dashboard = pytest.mark.parametrize("name", NAMES)


# The SDK warns on import that it would rather build Grafana's v2 schema, which older releases cannot read.
@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
def test_the_files_are_fresh():
    from dashboards.render import rendered

    committed = {path.name: path.read_text() for path in FOLDER.glob("*.json")}

    assert committed == rendered(), "run `python -m dashboards`"


@each_dashboard
def test_panels_are_described_and_use_the_chosen_data_source(name):
    dashboard = load(name)

    assert dashboard["uid"] == f"batch-autoscaler-{name}"
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(dashboard["panels"])
    for panel in panels(dashboard):
        assert panel["description"]
        assert panel["type"] not in ("stat", "timeseries") or panel["fieldConfig"]["defaults"]["unit"]
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"])
        assert {each["datasource"]["uid"] for each in (panel, *panel["targets"])} == {"${datasource}"}


@each_dashboard
def test_panels_fill_the_grid_without_overlapping(name):
    cells = [
        (x, y)
        for box in (panel["gridPos"] for panel in load(name)["panels"])
        for x in range(box["x"], box["x"] + box["w"])
        for y in range(box["y"], box["y"] + box["h"])
    ]

    assert sorted(cells) == [(x, y) for x in range(24) for y in range(len(cells) // 24)]


@each_dashboard
def test_a_variable_stands_only_where_grafana_escapes_it(name):
    dashboard = load(name)
    text = "\n".join(queries(dashboard))
    for key, variable in variables(dashboard).items():
        assert variable["allowCustomValue"] is False
        matcher = f'{"=~" if variable.get("multi") else "="}"${key}"'
        assert matcher in text
        text = text.replace(matcher, "")

    assert set(re.findall(r"\$\W?\w*", text)) <= {"$__interval", "$__rate_interval", "$__range"}


def test_a_row_of_the_fleet_links_to_its_target_with_every_variable():
    target = load("target")
    label_of = {key: each["query"].rpartition(", ")[2][:-1] for key, each in variables(target).items()}
    links = [
        (link["url"], {override["matcher"]["options"] for override in overrides})
        for overrides in (panel["fieldConfig"].get("overrides", []) for panel in panels(load("fleet")))
        for override in overrides
        for setting in override["properties"]
        if setting["id"] == "links"
        for link in setting["value"]
    ]

    assert links
    for url, columns in links:
        assert url.startswith(f"/d/{target['uid']}?")
        assert dict(re.findall(r"&var-(\w+)=\$\{__data\.fields\.(\w+):percentencode\}", url)) == label_of
        assert set(label_of.values()) <= columns


@each_dashboard
def test_nothing_is_hidden_in_a_menu(name):
    assert "inControlsMenu" not in (FOLDER / f"{name}.json").read_text()


@pytest.mark.parametrize("count", [0, 1, 300])
def test_the_table_of_targets_keeps_its_rows_together_beside_empty_and_partial_columns(count):
    [panel] = [each for each in panels(load("fleet")) if each["title"] == "All targets"]
    results = {target["refId"]: [] for target in panel["targets"]}
    results["A"] = [({"row": f"|a|{n}", "cluster": "c", "target_name": f"t{n}"}, 1) for n in range(count)]
    results["B"] = [({"row": f"|a|{n}"}, n) for n in reversed(range(count))]
    results["D"] = [({"row": f"|a|{n}"}, -n) for n in range(0, count, 2)]

    assert transformed(results, panel["transformations"]) == [
        {"target_name": f"t{n}", "Value #B": n} | ({} if n % 2 else {"Value #D": -n}) for n in range(count)
    ]
