"""The look that both dashboards share."""

from collections.abc import Mapping
from string import ascii_uppercase
from typing import NamedTuple, TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, statetimeline
from grafana_foundation_sdk.builders import stat as stats
from grafana_foundation_sdk.builders import table as tables
from grafana_foundation_sdk.builders import timeseries as charts
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from dashboards.promql import TARGET, joined

FLEET_UID = "batch-autoscaler-fleet"
TARGET_UID = "batch-autoscaler-target"
DATASOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")

_ROW = "row"
_Panel = TypeVar("_Panel", stats.Panel, charts.Panel, tables.Panel, statetimeline.Panel)


class Column(NamedTuple):
    title: str
    query: str
    unit: str = "short"


def board(uid: str, title: str, description: str) -> dashboard.Dashboard:
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    return (
        dashboard.Dashboard(f"batch-autoscaler / {title}")
        .uid(uid)
        .description(description)
        .tags(["batch-autoscaler"])
        .time("now-1h", "now")
        .refresh("1m")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(source)
    )


def variable(name: str, title: str, series: str, label: str, *, many: bool) -> dashboard.QueryVariable:
    """Grafana escapes a variable for `=~` if it takes many values, and for `=` if not."""
    query = f"label_values({series}, {label})"
    built = (
        dashboard.QueryVariable(name)
        .label(title)
        .datasource(DATASOURCE)
        .query(query)
        .definition(query)
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
        .allow_custom_value(False)
    )
    if many:
        everything = models.VariableOption(selected=True, text="All", value="$__all")
        built.multi(True).include_all(True).all_value(".*").current(everything)
    return built


def link(title: str, url: str) -> dashboard.DashboardLink:
    return dashboard.DashboardLink(title).type(models.DashboardLinkType.LINK).url(url)


def stat(
    title: str,
    description: str,
    query: str,
    *,
    unit: str = "short",
    legend: str = "",
    below: str = "text",
    colours: Mapping[float, str] = {},
) -> stats.Panel:
    """`colours` maps the lowest value of each band to its colour, and `below` is for the rest."""
    steps = [models.Threshold(None, below), *(models.Threshold(*band) for band in colours.items())]
    return (
        _panel(stats.Panel(), title, description, width=4, height=4)
        .with_target(_query(0, query).instant().legend_format(legend or title))
        .unit(unit)
        .no_value("-")
        .graph_mode(styles.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def chart(
    title: str, description: str, lines: Mapping[str, str], *, unit: str = "short", width: int = 12
) -> charts.Panel:
    """`lines` maps each legend to its query."""
    return (
        _panel(charts.Panel(), title, description, width=width, height=8)
        .targets(_lines(lines))
        .unit(unit)
        .axis_soft_min(0)
        .line_interpolation(styles.LineInterpolation.STEP_AFTER)
        .show_points(styles.VisibilityMode.NEVER)
        .legend(common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI))
    )


def bars(title: str, description: str, lines: Mapping[str, str], *, width: int = 12) -> charts.Panel:
    return (
        chart(title, description, lines, width=width)
        .draw_style(styles.GraphDrawStyle.BARS)
        .fill_opacity(80)
        .interval("1m")
        .decimals(0)
    )


def dashed(panel: charts.Panel, *legends: str) -> charts.Panel:
    for legend in legends:
        panel.override_by_name(legend, _settings({"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}}))
    return panel


def timeline(title: str, description: str, query: str, colour: str) -> statetimeline.Panel:
    """A lane for each reason, filled while it holds."""
    return (
        _panel(statetimeline.Panel(), title, description, width=24, height=6)
        .targets(_lines({"{{reason}}": query}))
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color(colour))
        .show_value(styles.VisibilityMode.NEVER)
        .merge_values(True)
        .legend(common.VizLegendOptions().show_legend(False))
    )


def table(
    title: str,
    description: str,
    labels: Mapping[str, str],
    rows: str,
    *columns: Column,
    key: str = TARGET,
    width: int = 24,
    row_link: tuple[str, dashboard.DashboardLink] | None = None,
) -> tables.Panel:
    """The labels of `rows`, under the titles in `labels`, joined with a figure from each column.

    `key` lists the labels that tell rows apart. They are joined as one field: Grafana's `merge` would join
    on the fields that all queries have, which takes quadratic time once a column is empty.
    """
    figures = [f"max by ({_ROW}) ({joined(column.query, _ROW, key)})" for column in columns]
    queries = [joined(rows, _ROW, key) if columns else rows, *figures]
    values = {f"Value #{ref}": column for ref, column in zip(ascii_uppercase[1:], columns, strict=False)}
    shown = [*labels, *values]
    steps: dict[str, object] = {"joinByField": {"byField": _ROW, "mode": "outer"}} if columns else {}
    steps["filterFieldsByName"] = {"include": {"names": shown}}
    steps["organize"] = {"indexByName": {name: index for index, name in enumerate(shown)}}
    panel = (
        _panel(tables.Panel(), title, description, width=width, height=9)
        .targets([_query(*each).instant().format(PromQueryFormat.TABLE) for each in enumerate(queries)])
        .transformations([models.DataTransformerConfig(name, options=each) for name, each in steps.items()])
        .filterable(True)
    )
    for label, heading in labels.items():
        links = {"links": [row_link[1].build()]} if row_link and row_link[0] == label else {}
        panel.override_by_name(label, _settings({"displayName": heading, **links}))
    for name, column in values.items():
        panel.override_by_name(name, _settings({"displayName": column.title, "unit": column.unit}))
    return panel


def _panel(panel: _Panel, title: str, description: str, *, width: int, height: int) -> _Panel:
    return panel.title(title).description(description).datasource(DATASOURCE).span(width).height(height)


def _query(index: int, expression: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ascii_uppercase[index]).datasource(DATASOURCE).expr(expression)


def _lines(lines: Mapping[str, str]) -> list[Builder[Dataquery]]:
    return [_query(i, query).range().legend_format(legend) for i, (legend, query) in enumerate(lines.items())]


def _settings(values: Mapping[str, object]) -> list[models.DynamicConfigValue]:
    return [models.DynamicConfigValue(*setting) for setting in values.items()]
