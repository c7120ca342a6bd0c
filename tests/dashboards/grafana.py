"""A model of what Grafana does with a committed dashboard: fill in variables and send the queries."""

import json
import re
from pathlib import Path

from tests.dashboards.transformations import transformed

FOLDER = Path(__file__).parents[2] / "dashboards"

NAMES = ("fleet", "target")


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def panels(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def variables(dashboard):
    return {each["name"]: each for each in dashboard["templating"]["list"] if each["type"] == "query"}


def annotations(dashboard):
    return {each["name"]: each["expr"] for each in dashboard["annotations"].get("list", [])}


def queries(dashboard):
    return [
        *(target["expr"] for panel in panels(dashboard) for target in panel["targets"]),
        *(variable["query"] for variable in variables(dashboard).values()),
        *annotations(dashboard).values(),
    ]


class View:
    """A dashboard, open on a time range, with values chosen for its variables. The others are at All."""

    def __init__(self, name, api, start, end, step, /, **chosen):
        self.dashboard = load(name)
        self._api = api
        self._range = (start, end, step)
        self._values = {
            "__interval": f"{step}s",
            "__rate_interval": f"{4 * step}s",
            "__range": f"{round(end - start)}s",
        }
        for key, variable in variables(self.dashboard).items():
            value = chosen.get(key)
            self._values[key] = variable["allValue"] if value is None else _escaped(value, variable)

    def options(self, name):
        query = self._filled(variables(self.dashboard)[name]["query"])
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
        start, end, _ = self._range
        return self._api.get(f"label/{label}/values", start=start, end=end, **{"match[]": series})

    def marks(self, name):
        return self._api.over(self._filled(annotations(self.dashboard)[name]), *self._range)

    def run(self, target):
        query = self._filled(target["expr"])
        return (
            self._api.at(query, self._range[1]) if target["instant"] else self._api.over(query, *self._range)
        )

    def panel(self, title):
        [found] = [panel for panel in panels(self.dashboard) if panel["title"] == title]
        return found

    def stat(self, title):
        values = [value for _, value in self.run(self.panel(title)["targets"][0])]
        assert len(values) <= 1, f"{title} shows {values}"
        return values[0] if values else None

    def lines(self, title):
        """Values by time, under their legends."""
        found = [
            (_legend(target["legendFormat"], labels), values)
            for target in self.panel(title)["targets"]
            for labels, values in self.run(target)
        ]
        assert len(dict(found)) == len(found), f"two lines of {title} have one legend"
        return dict(found)

    def latest(self, title):
        end = self._range[1]
        return {legend: values[end] for legend, values in self.lines(title).items() if end in values}

    def rows(self, title):
        """A table after its transformations, with the fields under their headings."""
        panel = self.panel(title)
        headings = {
            override["matcher"]["options"]: setting["value"]
            for override in panel["fieldConfig"]["overrides"]
            for setting in override["properties"]
            if setting["id"] == "displayName"
        }
        results = {target["refId"]: self.run(target) for target in panel["targets"]}
        rows = transformed(results, panel["transformations"])
        return [{headings[field]: value for field, value in row.items()} for row in rows]

    def _filled(self, query):
        return re.sub(r"\$(\w+)", lambda found: self._values[found[1]], query)


def _escaped(value, variable):
    return re.sub(r"[$^*{}\[\]+?.()|]", r"\\\\\g<0>", value) if variable.get("multi") else value


def _legend(template, labels):
    return re.sub(r"\{\{(\w+)\}\}", lambda found: labels[found[1]], template)
