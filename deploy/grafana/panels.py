"""The kinds of panel that the dashboard is made of. Each takes its queries by the name that they show."""

from grafana_foundation_sdk.builders import common, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.builders.dashboard import ThresholdsConfig
from grafana_foundation_sdk.models.common import (
    BigValueColorMode,
    BigValueGraphMode,
    DataSourceRef,
    LegendDisplayMode,
    LegendPlacement,
    TooltipDisplayMode,
    VisibilityMode,
)
from grafana_foundation_sdk.models.dashboard import (
    DataTransformerConfig,
    DynamicConfigValue,
    MatcherConfig,
    Threshold,
    ThresholdsMode,
    ValueMap,
    ValueMappingResult,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATA_SOURCE = DataSourceRef("prometheus", "${datasource}")


def line(colour: str, dashes: list[int], names: list[str], mode: str = "include") -> tuple:
    """The arguments of a chart's `with_override`, for the lines with these names or, on `exclude`, the rest.

    Grafana's JSON Schema admits only objects here, which rules out overriding a unit or a width.
    """
    style = {"fill": "dash", "dash": dashes} if dashes else {"fill": "solid"}
    return MatcherConfig("byNames", {"mode": mode, "names": names}), [
        DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour}),
        DynamicConfigValue("custom.lineStyle", style),
    ]


def chart(title: str, queries: dict[str, str], unit: str = "short", span: int = 8) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).display_mode(LegendDisplayMode.LIST)
    return (
        _begun(timeseries.Panel(), title, span)
        .targets([query.range() for query in _queries(queries)])
        .unit(unit)
        .legend(legend.placement(LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI))
    )


def number(title: str, query: str, unit: str = "short", bad_from: float | None = None) -> stat.Panel:
    """The value now. Where there is none, an older one does not stand in for it."""
    steps = (
        [Threshold(color="text")]
        if bad_from is None
        else [Threshold(color="green"), Threshold(bad_from, "red")]
    )
    return (
        _begun(stat.Panel(), title, span=6)
        .height(4)
        .targets([each.instant() for each in _queries({title: query})])
        .unit(unit)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .graph_mode(BigValueGraphMode.NONE)
        .color_mode(BigValueColorMode.VALUE)
        .thresholds(ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps))
    )


def listing(title: str, labels: str, columns: dict[str, str], span: int = 12) -> table.Panel:
    """A row for each combination of the labels, and a column for each query. The first one sorts them."""
    values = [f"Value #{_ref(index)}" for index in range(len(columns))] if len(columns) > 1 else ["Value"]
    layout = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate([*labels.split(", "), *values])},
        "renameByName": dict(zip(values, columns, strict=True)),
    }
    return (
        _table(title, columns, span)
        .with_transformation(DataTransformerConfig("merge", options={}))
        .with_transformation(DataTransformerConfig("organize", options=layout))
        .sort_by([common.TableSortByFieldState().display_name(next(iter(columns)))])
    )


def matrix(title: str, rows: str, columns: str, query: str, span: int = 8) -> table.Panel:
    layout = {"rowField": rows, "columnField": columns, "valueField": "Value"}
    return _table(title, {title: query}, span).with_transformation(
        DataTransformerConfig("groupingToMatrix", options=layout)
    )


def timeline(
    title: str, queries: dict[str, str], colours: dict[str, str], span: int = 8
) -> statetimeline.Panel:
    """The queries give each state's place among `colours`."""
    states = {
        str(index): ValueMappingResult(state, colour, index=index)
        for index, (state, colour) in enumerate(colours.items())
    }
    return (
        _begun(statetimeline.Panel(), title, span)
        .targets([query.range() for query in _queries(queries)])
        .mappings([ValueMap(states)])
        .merge_values(True)
        .show_value(VisibilityMode.AUTO)
        .legend(common.VizLegendOptions().show_legend(False))
    )


def _begun(panel, title: str, span: int):
    return panel.title(title).datasource(DATA_SOURCE).span(span).height(8)


def _table(title: str, queries: dict[str, str], span: int) -> table.Panel:
    targets = [query.instant().format(PromQueryFormat.TABLE) for query in _queries(queries)]
    return _begun(table.Panel(), title, span).targets(targets)


def _queries(queries: dict[str, str]) -> list[prometheus.Dataquery]:
    return [
        prometheus.Dataquery().ref_id(_ref(index)).legend_format(name).expr(query)
        for index, (name, query) in enumerate(queries.items())
    ]


def _ref(index: int) -> str:
    return chr(ord("A") + index)
